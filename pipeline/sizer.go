package pipeline

import (
	"sync"
	"time"
)

// firstBatchSize is small enough for any database, and doubles to the ceiling in a few batches.
const firstBatchSize = 128

// sizer finds how many documents one operation can take within a time and a number of bytes.
type sizer struct {
	ceiling int
	target  time.Duration

	mu   sync.Mutex
	next int
}

func newSizer(ceiling int, target time.Duration) *sizer {
	return &sizer{ceiling: ceiling, target: target, next: min(ceiling, firstBatchSize)}
}

func (s *sizer) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next
}

// observe takes the measure of an operation on n documents. The size at most doubles or, for
// time, halves at a step, so that one odd operation does little.
func (s *sizer) observe(n, bytes int, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.next
	switch {
	case took > s.target:
		next = max(next/2, min(next, int(float64(n)*s.target.Seconds()/took.Seconds())))
	case n > 0:
		fits := float64(n) * s.target.Seconds() / max(took.Seconds(), 1e-6)
		next = max(next, int(min(fits, float64(2*next))))
	}
	if bytes > 0 {
		next = min(next, int(float64(n)*batchBytes/float64(bytes)))
	}
	s.next = max(1, min(next, s.ceiling))
}

// failed halves the size, since a time-out may mean that the operation was too large.
func (s *sizer) failed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = max(1, s.next/2)
}
