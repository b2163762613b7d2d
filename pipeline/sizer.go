package pipeline

import (
	"sync"
	"time"
)

// firstBatchSize is small enough for any database, and doubles to the ceiling in a few batches.
const firstBatchSize = 128

// smallBatchSlack is how many times its target a batch may take before it goes below the first
// size. A small batch that is slow has mostly waited, and a smaller one would wait as long.
const smallBatchSlack = 5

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
	next := max(s.toward(s.target, n, took), min(firstBatchSize, s.toward(smallBatchSlack*s.target, n, took)))
	if bytes > 0 {
		next = min(next, int(float64(n)*batchBytes/float64(bytes)))
	}
	s.next = max(1, min(next, s.ceiling))
}

func (s *sizer) toward(target time.Duration, n int, took time.Duration) int {
	fits := float64(n) * target.Seconds() / max(took.Seconds(), 1e-6)
	if took > target {
		return max(s.next/2, min(s.next, int(fits)))
	}
	return max(s.next, int(min(fits, float64(2*s.next))))
}

// failed halves the size, since a time-out may mean that the operation was too large.
func (s *sizer) failed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = max(1, s.next/2)
}
