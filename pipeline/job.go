package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// watchTime is how long a job that has just mended documents looks for more of the same.
const watchTime = 2 * time.Second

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
	return r.holdJob(ctx, job, func(ctx context.Context) (State, error) {
		if err := r.retryRejects(ctx, job.Task); err != nil {
			return "", err
		}
		mended := r.Snapshot().Mended()
		if err := r.fill(ctx, job); err != nil {
			return "", err
		}
		for _, step := range job.Steps {
			r.update(func(c *Checkpoint) { c.Phase = step.Phase })
			if err := step.Run(ctx, r); err != nil {
				return "", err
			}
		}
		switch {
		case job.Follow:
			return "", r.follow(ctx, job)
		case job.Feed != nil && r.Snapshot().Mended() > mended:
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
		if _, err := r.run(ctx, pass{phase: PhaseRepair, source: scanSource{job.Scanner, extent.End}, task: job.Task}); err != nil {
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
		c.Fingerprint, c.Target = job.Fingerprint, job.Target
		c.StartedAt = cmp.Or(c.Cursors[PhaseCatchUp].AsOf, time.Now().UTC())
	})
	return r.Save(ctx)
}

// survey fixes the feed's position and then the scan's end, and marks every key as not yet
// rechecked. It is how a job begins, and how it recovers when the feed has a gap.
func (r *Runner) survey(ctx context.Context, job Job) error {
	var from Position
	if job.Feed != nil {
		var err error
		if from, err = r.feedNow(ctx, job.Feed); err != nil {
			return err
		}
	}
	extent, err := retrying(ctx, r.retrier, "reading", job.Scanner.Extent)
	if err != nil {
		return err
	}
	r.update(func(c *Checkpoint) {
		c.End, c.Total, c.Filled = extent.End, extent.Total, false
		c.rewind(PhaseRecheck)
		c.moveCursor(PhaseCatchUp, func(cursor *Cursor) { cursor.Position, cursor.AsOf = from, extent.At })
	})
	return nil
}

// feedNow also writes to the database, since an idle feed moves past a position only then.
func (r *Runner) feedNow(ctx context.Context, feed Feed) (Position, error) {
	now, err := retrying(ctx, r.retrier, "reading the change stream's position", feed.Now)
	if err != nil {
		return nil, err
	}
	return now, r.Save(ctx)
}

// fill makes every document right as of some moment.
func (r *Runner) fill(ctx context.Context, job Job) error {
	var err error
	rejected := r.Snapshot().Rejected
	switch {
	case job.Scanner == nil:
		return nil
	case job.Feed != nil:
		err = r.fillWithFeed(ctx, job)
	default:
		err = r.fillByScanning(ctx, job)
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

func (r *Runner) scan(ctx context.Context, job Job, phase Phase, through Position, slice time.Duration) (finished bool, err error) {
	return r.run(ctx, pass{phase: phase, source: scanSource{job.Scanner, through}, task: job.Task, slice: slice})
}

func (r *Runner) fillByScanning(ctx context.Context, job Job) error {
	r.update(func(c *Checkpoint) {
		if !job.CatchUp && !c.Filled {
			// What an earlier run caught up with proves nothing without the recheck.
			c.moveCursor(PhaseCatchUp, func(cursor *Cursor) { cursor.Position, cursor.AsOf = nil, c.StartedAt })
			c.rewind(PhaseRecheck)
		}
	})
	if _, err := r.scan(ctx, job, PhaseScan, r.Snapshot().End, 0); err != nil || !job.CatchUp {
		return err
	}
	if c := r.Snapshot(); c.Filled || c.Cursors[PhaseRecheck].Position == nil || c.Cursors[PhaseCatchUp].Position != nil {
		if err := r.survey(ctx, job); err != nil {
			return err
		}
	}
	_, err := r.scan(ctx, job, PhaseRecheck, r.Snapshot().End, 0)
	return err
}

// fillWithFeed takes turns at three passes: scan some keys, catch up with the feed, and recheck
// the keys just scanned.
//
// A feed does not say who wrote, and reading back each of our own writes would cost more than
// making them. So catch-up ignores all keys that have yet to be rechecked. That loses nothing:
// each is read after the feed has passed the ignored changes, while it is still in the cache.
func (r *Runner) fillWithFeed(ctx context.Context, job Job) error {
	for {
		scanned, err := r.scan(ctx, job, PhaseScan, r.Snapshot().End, r.cfg.Slice)
		if err != nil {
			return err
		}
		caughtUp, err := r.catchUp(ctx, job, r.cfg.Slice)
		rechecked := false
		if err == nil {
			rechecked, err = r.scan(ctx, job, PhaseRecheck, r.cursor(PhaseScan).Position, r.cfg.Slice)
		}
		if err == nil && scanned && rechecked && !caughtUp {
			// Its end is fixed when it starts, so it ends however fast the application writes.
			_, err = r.catchUp(ctx, job, 0)
		}
		if errors.Is(err, ErrPositionLost) {
			r.cfg.Log.Warn("changes were missed, so every document will be checked again; only wrong ones are written", "cause", err)
			err, rechecked = r.survey(ctx, job), false
		}
		if err != nil || scanned && rechecked {
			return err
		}
	}
}

func (r *Runner) catchUp(ctx context.Context, job Job, slice time.Duration) (finished bool, err error) {
	c := r.Snapshot()
	if c.Cursors[PhaseCatchUp].Position == nil {
		return false, fmt.Errorf("the job began without catch-up: %w", ErrPositionLost)
	}
	until, err := r.feedNow(ctx, job.Feed)
	if err != nil {
		return false, err
	}
	stream := job.Feed.Changes(until, Span{After: c.Cursors[PhaseRecheck].Position, Through: c.End})
	defer stream.Close()
	return r.run(ctx, pass{phase: PhaseCatchUp, source: stream, task: job.Task, ordered: true, slice: slice})
}

// watch finds out whether the application is still writing documents that need mending.
func (r *Runner) watch(ctx context.Context, job Job) error {
	select {
	case <-time.After(watchTime):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	mended := r.Snapshot().Mended()
	_, err := r.catchUp(ctx, job, watchTime)
	r.update(func(c *Checkpoint) { r.stillWriting = c.Mended() > mended })
	if errors.Is(err, ErrPositionLost) {
		// The moment already reached stands, and the next run checks everything again.
		return nil
	}
	return err
}

func (r *Runner) follow(ctx context.Context, job Job) error {
	for {
		stream := job.Feed.Changes(nil, Span{})
		_, err := r.run(ctx, pass{phase: PhaseCatchUp, shownAs: PhaseFollow, source: stream, task: job.Task, ordered: true})
		stream.Close()
		if errors.Is(err, ErrPositionLost) {
			err = r.fill(ctx, job)
		}
		if err != nil {
			return err
		}
	}
}
