package pipeline

import (
	"context"
	"math"
	"sync"
	"time"
)

const (
	// mostWorkers bounds a job with no pace.workers, however far away its database is.
	mostWorkers = 6
	// farAway is the round trip from which waiting for answers costs more than another worker.
	farAway = 5 * time.Millisecond
	// A write that overran its target at slowdown times the usual cost halves the workers, and
	// each quickToRegain that do not bring one back.
	slowdown, quickToRegain = 2, 10
	// usualMemory is the number of writes over which a new cost becomes the usual one.
	usualMemory = 50
)

// crew decides how many workers write. It keeps busy of them at work on the database, whatever
// time the others spend on the wire, and fewer while the database is slow.
type crew struct {
	busy, most int
	target     time.Duration

	mu      sync.Mutex
	size    int
	resized chan struct{}
	// usual is the seconds that a document takes, and quick the writes since the last slow one.
	usual float64
	quick int
}

func newCrew(pace Pace, target time.Duration) *crew {
	c := &crew{busy: defaultWorkers, most: mostWorkers, target: target, resized: make(chan struct{})}
	if pace.Workers > 0 {
		c.busy, c.most = pace.Workers, pace.Workers
	}
	c.size = c.busy
	return c
}

// observe takes the measure of a write of n documents, of which wire was spent on the way.
// full says that only the batch's size limited it, not the guards.
func (c *crew) observe(n int, full bool, took, wire time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work := max(took-wire, time.Millisecond)
	each := work.Seconds() / float64(n)
	slow := work > c.target && c.usual > 0 && each > slowdown*c.usual
	if c.usual == 0 {
		c.usual = each
	}
	c.usual += (each - c.usual) / usualMemory
	if slow {
		c.backOff()
		return
	}
	wanted := max(c.busy, c.size)
	if full && wire >= farAway {
		// Each write follows its journal entry, which is another round trip. One more
		// worker covers the moments in which several are on the wire together.
		wanted = min(c.most, 1+int(math.Ceil(float64(c.busy)*(work+2*wire).Seconds()/work.Seconds()-0.25)))
	}
	switch c.quick++; {
	case wanted < c.size:
		c.resize(c.size - 1)
	case wanted > c.size && (c.size >= c.busy || c.quick%quickToRegain == 0):
		c.resize(c.size + 1)
	}
}

// failed follows a write that timed out or was turned away.
func (c *crew) failed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backOff()
}

func (c *crew) backOff() {
	c.quick = 0
	c.resize(max(1, min(c.size, c.busy)/2))
}

func (c *crew) resize(size int) {
	c.size = size
	close(c.resized)
	c.resized = make(chan struct{})
}

// await reports whether the worker of that number, from 0, is wanted before over or ctx ends.
func (c *crew) await(ctx context.Context, worker int, over <-chan struct{}) bool {
	for {
		c.mu.Lock()
		wanted, resized := worker < c.size, c.resized
		c.mu.Unlock()
		if wanted {
			return true
		}
		select {
		case <-resized:
		case <-over:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
