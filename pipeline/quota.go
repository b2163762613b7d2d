package pipeline

import (
	"context"
	"math"
	"sync"
)

// quota shares Config.MaxDocs among writers, so that exactly that many documents change.
type quota struct {
	mu       sync.Mutex
	left     int64
	out      int64
	returned chan struct{}
}

func newQuota(maxDocs int64) *quota {
	if maxDocs == 0 {
		maxDocs = math.MaxInt64
	}
	return &quota{left: maxDocs, returned: make(chan struct{})}
}

// take grants 1 to want documents. With none left it waits for what others may not use.
func (q *quota) take(ctx context.Context, want int) (int, error) {
	for {
		q.mu.Lock()
		granted, out, returned := min(int64(want), q.left), q.out, q.returned
		q.left -= granted
		q.out += granted
		q.mu.Unlock()
		if granted > 0 {
			return int(granted), nil
		}
		if out == 0 {
			return 0, ErrMaxDocs
		}
		select {
		case <-returned:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

func (q *quota) settle(granted, used int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.out -= int64(granted)
	q.left += int64(granted - used)
	close(q.returned)
	q.returned = make(chan struct{})
}
