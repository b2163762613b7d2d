package pipeline

import (
	"cmp"
	"context"
	"time"
)

// turnPatience is how long a job keeps its turn for guards that shut while it waited for it.
const turnPatience = 20 * time.Millisecond

// always is the Schedule of a job with no windows and no company.
type always struct{}

func (always) Wait(context.Context) error           { return nil }
func (always) Holds() []Hold                        { return nil }
func (always) Turn(context.Context) (func(), error) { return func() {}, nil }

// permit waits until the window, the lease and the gate allow a write, and takes credit for up to want.
func (r *Runner) permit(ctx context.Context, want int) (granted int, fence time.Time, err error) {
	for {
		if err = r.cfg.Schedule.Wait(ctx); err != nil {
			return 0, fence, cmp.Or(context.Cause(ctx), err)
		}
		if _, err = r.lease.wait(ctx, true); err != nil {
			return 0, fence, err
		}
		if granted, err = r.cfg.Gate.Acquire(ctx, want); err != nil {
			return 0, fence, cmp.Or(context.Cause(ctx), err)
		}
		// The gate may have taken long enough for a pause to begin, or for the window to shut.
		fence, blocked := r.lease.state(true)
		if blocked == nil && len(r.cfg.Schedule.Holds()) == 0 {
			return granted, fence, nil
		}
		r.cfg.Gate.Release(granted, 0)
	}
}

// permitInTurn is permit for a write that has its credit. A held job never sits on its turn.
func (r *Runner) permitInTurn(ctx context.Context) (fence time.Time, endTurn func(), err error) {
	for {
		if _, _, err = r.permit(ctx, 0); err != nil {
			return fence, nil, err
		}
		if endTurn, err = r.cfg.Schedule.Turn(ctx); err != nil {
			return fence, nil, cmp.Or(context.Cause(ctx), err)
		}
		brief, cancel := context.WithTimeout(ctx, turnPatience)
		_, fence, err = r.permit(brief, 0)
		cancel()
		if err == nil {
			return fence, endTurn, nil
		}
		endTurn()
	}
}
