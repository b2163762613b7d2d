package pipeline

import "context"

// WaitClear returns once no guard and no manual pause holds the job.
func (r *Runner) WaitClear(ctx context.Context) error {
	_, _, err := r.permit(ctx, 0)
	return err
}

// Retry repeats op while it fails transiently. what completes "... keeps failing".
func (r *Runner) Retry(ctx context.Context, what string, op func() error) error {
	return r.retrier.do(ctx, what, op)
}

// Report shows the operator what a step is doing.
func (r *Runner) Report(detail string) {
	r.update(func(c *Checkpoint) { c.Detail = detail })
}

// Note returns what a step has remembered under name.
func (r *Runner) Note(name string) string {
	return r.Snapshot().Notes[name]
}

// Remember is SetNote for a note that must be durable at once.
func (r *Runner) Remember(ctx context.Context, name, value string) error {
	r.SetNote(name, value)
	return r.Save(ctx)
}

// SetNote puts a note in the checkpoint. An empty value forgets it.
func (r *Runner) SetNote(name, value string) {
	r.update(func(c *Checkpoint) {
		if c.Notes == nil {
			c.Notes = map[string]string{}
		}
		if c.Notes[name] = value; value == "" {
			delete(c.Notes, name)
		}
	})
}
