package pipeline

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// A failure shorter than this is an ordinary retry; a longer one is reported as a hold.
const outageAfter = 2 * time.Second

// retrier repeats operations that fail transiently. It never gives up: to someone asleep an
// outage is one more pause, and it shows as one.
type retrier struct {
	log *slog.Logger

	mu      sync.Mutex
	retries int64
	failing map[*time.Time]Hold
}

func newRetrier(log *slog.Logger) *retrier {
	return &retrier{log: log, failing: map[*time.Time]Hold{}}
}

// do returns op's first success or permanent error, or the cause of ctx's end.
func (r *retrier) do(ctx context.Context, what string, op func() error) error {
	since := new(time.Time)
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.failing, since)
	}()
	policy := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	err := backoff.RetryNotify(func() error {
		err := op()
		if err != nil && !IsTransient(err) {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(policy, ctx), func(err error, _ time.Duration) {
		if since.IsZero() {
			*since = time.Now()
			r.log.Warn("retrying", "what", what, "error", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.retries++
		r.failing[since] = Hold{Guard: RetryGuard, Reason: what + " keeps failing: " + err.Error(), Since: *since}
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// retrying is [retrier.do] for an operation with a result.
func retrying[T any](ctx context.Context, r *retrier, what string, op func(context.Context) (T, error)) (result T, err error) {
	err = r.do(ctx, what, func() error {
		result, err = op(ctx)
		return err
	})
	return result, err
}

// status gives the number of retries so far, and the longest outage as a hold.
func (r *retrier) status() (retries int64, holds []Hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.failing) > 0 {
		oldest := slices.MinFunc(slices.Collect(maps.Values(r.failing)), func(a, b Hold) int { return a.Since.Compare(b.Since) })
		if time.Since(oldest.Since) > outageAfter {
			holds = append(holds, oldest)
		}
	}
	return r.retries, holds
}
