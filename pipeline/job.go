package pipeline

import (
	"cmp"
	"context"
	"time"
)

// Job is the work that one checkpoint belongs to.
type Job struct {
	Fingerprint string
	Target      Target
	// Scanner is nil in a job that has only Steps.
	Scanner Scanner
	Task    Task
	// CatchUp mends what the application writes behind the scan: through Feed, or if that is
	// nil by a second scan.
	CatchUp bool
	Feed    Feed
	// Follow goes on mending through Feed until the run is stopped.
	Follow bool
	// Steps run in order once every document is right, in every run.
	Steps []Step
}

// Step is work that is not a pass over documents, such as building an index.
type Step struct {
	Phase Phase
	Run   func(ctx context.Context, r *Runner) error
}

// Run starts or continues the job. It returns nil at the end, even if documents were rejected.
func (r *Runner) Run(ctx context.Context, job Job) error {
	if job.Follow && (job.Feed == nil || !job.CatchUp) {
		return refuse("a job can follow changes only with catch-up and a change stream; turn follow off")
	}
	return r.holdJob(ctx, job, func(ctx context.Context) (State, error) {
		if err := r.retryRejects(ctx, job.Task); err != nil {
			return "", err
		}
		mended := r.Snapshot().Mended()
		if err := r.fill(ctx, job); err != nil {
			return "", err
		}
		for _, step := range job.Steps {
			r.Enter(step.Phase)
			if err := step.Run(ctx, r); err != nil {
				return "", err
			}
		}
		switch {
		case job.Follow:
			return "", r.follow(ctx, job)
		case job.CatchUp && job.Feed != nil && r.Snapshot().Mended() > mended:
			return StateComplete, r.watch(ctx, job)
		}
		return StateComplete, nil
	})
}

// Repair passes over every document once more, from where an unfinished repair stopped.
func (r *Runner) Repair(ctx context.Context, job Job) error {
	return r.holdJob(ctx, job, func(ctx context.Context) (State, error) {
		extent, err := retrying(ctx, r.retrier, "reading", job.Scanner.Extent)
		if err != nil {
			return "", err
		}
		r.update(func(c *Checkpoint) {
			c.Total = extent.Total
			if c.Cursors[PhaseRepair].Position == nil {
				delete(c.Cursors, PhaseRepair)
			}
		})
		r.Enter(PhaseRepair)
		if err := r.run(ctx, pass{phase: PhaseRepair, source: scanSource{job.Scanner, extent.End}, task: job.Task}); err != nil {
			return "", err
		}
		r.update(func(c *Checkpoint) { c.moveCursor(PhaseRepair, func(cursor *Cursor) { cursor.Position = nil }) })
		state := StateStopped
		if r.Snapshot().Filled {
			state = StateComplete
		}
		return state, r.retryRejects(ctx, job.Task)
	})
}

func (r *Runner) holdJob(ctx context.Context, job Job, work func(context.Context) (State, error)) error {
	allowed := func(c Checkpoint) error { return c.CanContinue(job.Fingerprint, job.Target) }
	return r.hold(ctx, allowed, func(ctx context.Context) (State, error) {
		if !r.Snapshot().Started() {
			if err := r.begin(ctx, job); err != nil {
				return "", err
			}
		}
		return work(ctx)
	})
}

func (r *Runner) begin(ctx context.Context, job Job) error {
	r.update(func(c *Checkpoint) { c.Cursors = nil })
	if job.Scanner != nil {
		if err := r.survey(ctx, job); err != nil {
			return err
		}
	}
	r.update(func(c *Checkpoint) {
		c.Fingerprint, c.Target, c.End = job.Fingerprint, job.Target, c.RecheckEnd
		c.StartedAt = cmp.Or(c.Cursors[PhaseCatchUp].AsOf, time.Now().UTC())
	})
	return r.Save(ctx)
}

// fill makes every document right as of some moment.
func (r *Runner) fill(ctx context.Context, job Job) (err error) {
	rejected := r.Snapshot().Rejected
	switch {
	case job.Scanner == nil:
		return nil
	case !job.CatchUp:
		r.forgoCatchUp()
		err = r.scan(ctx, job)
	case job.Feed == nil:
		err = r.scanTwice(ctx, job)
	default:
		err = r.scanAndCatchUp(ctx, job)
	}
	if err != nil {
		return err
	}
	r.update(func(c *Checkpoint) { c.Filled = true })
	if r.Snapshot().Rejected == rejected {
		return nil
	}
	// The application may have mended or deleted some of the new rejects since.
	return r.retryRejects(ctx, job.Task)
}

func (r *Runner) scan(ctx context.Context, job Job) error {
	r.Enter(PhaseScan)
	return r.run(ctx, pass{phase: PhaseScan, source: scanSource{job.Scanner, r.Snapshot().End}, task: job.Task})
}
