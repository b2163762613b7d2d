package lag

import (
	"slices"
	"time"
)

const (
	// maxBatches bounds the trail, which is saved with every checkpoint.
	maxBatches = 128
	// activeFor is how long after its position moved a connector is taken to be there.
	// One that has been idle for longer has read on without finding an event.
	activeFor = 10 * time.Second
)

// batch is one released write, or several that were merged.
type batch struct {
	Events  int64     `json:"events"`
	From    Position  `json:"from,omitempty"` // in a TimedLog, at or before its first event
	Through Position  `json:"through"`        // at or after its last event
	At      time.Time `json:"at"`
	// queued is the trail's events as it joined, its own among them; 0 if that is not known.
	queued int64
}

// trail is our batches that the connector has not passed, oldest first.
// Every event of ours up to cleared has reached the topic, and cleared never goes back.
type trail struct {
	batches []batch
	events  int64
	cleared Position
	// inherited is set from a restore until the log has been searched or the trail is empty.
	// A run's last batch is saved before it is passed, so its age means nothing yet.
	inherited bool

	position Position // the furthest that the connector has shown
	movedAt  time.Time
}

func (t *trail) add(b batch) {
	t.batches = append(t.batches, b)
	t.events += b.Events
	if len(t.batches) > maxBatches {
		t.mergeSmallest()
	}
}

// mergeSmallest joins two neighbours. The result is as old as the first and passes with
// the second, so neither the count nor the delay is ever understated.
func (t *trail) mergeSmallest() {
	pair := func(i int) int64 { return t.batches[i].Events + t.batches[i+1].Events }
	at := 0
	for i := range len(t.batches) - 1 {
		if pair(i) < pair(at) {
			at = i
		}
	}
	second := t.batches[at+1]
	t.batches[at] = batch{Events: pair(at), From: t.batches[at].From, Through: second.Through, At: t.batches[at].At, queued: second.queued}
	t.batches = slices.Delete(t.batches, at+1, at+2)
}

// drop removes the oldest batches for as long as they are done, and returns them.
func (t *trail) drop(done func(batch) bool) []batch {
	n := 0
	for ; n < len(t.batches) && done(t.batches[n]); n++ {
		t.events -= t.batches[n].Events
	}
	dropped := t.batches[:n:n]
	t.batches = t.batches[n:]
	t.inherited = t.inherited && len(t.batches) > 0
	return dropped
}

func (t *trail) clear(through Position) (passed []batch) {
	t.cleared = max(t.cleared, through)
	return t.drop(func(b batch) bool { return b.Through <= t.cleared })
}

// see notes the connector's position. A connector that restarts repeats older ones.
func (t *trail) see(now time.Time, position Position) {
	if position <= t.position {
		return
	}
	if t.position != 0 {
		t.movedAt = now
	}
	t.position = position
}

func (t *trail) newest() Position {
	if len(t.batches) == 0 {
		return 0
	}
	return t.batches[len(t.batches)-1].Through
}

// delay is the age of the oldest batch.
func (t *trail) delay(now time.Time) time.Duration {
	if len(t.batches) == 0 || t.inherited {
		return 0
	}
	return max(now.Sub(t.batches[0].At), 0)
}

func (t *trail) needed(now time.Time) (Position, bool) {
	waits := len(t.batches) > 0 && !t.inherited
	if now.Sub(t.movedAt) < activeFor {
		return t.position, waits
	}
	return t.cleared, waits
}
