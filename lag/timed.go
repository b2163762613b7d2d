package lag

import (
	"context"
	"time"
)

// TimedLog is a [ChangeLog] whose positions are the server's time in microseconds. An event's is
// rounded down to the millisecond or to the second, and says that all that was committed before
// that time has been delivered.
//
// No later event may come to pass our last batches, so those are counted in instead.
type TimedLog interface {
	ChangeLog
	// Sync sets the clock behind Head and Earliest. It is called before each reading of the topic.
	Sync(ctx context.Context) error
	// Earliest is at or before the true time of every write yet to be sent. It must not block.
	Earliest() Position
}

func (b *backlog) timedLog() (TimedLog, bool) {
	log, ok := b.log.(TimedLog)
	return log, ok
}

// noteOpening dates the reservations that are about to be open. They are released in no known
// order, so all that overlap share the time of the first.
func (b *backlog) noteOpening() {
	if log, ok := b.timedLog(); ok && b.reserved == 0 {
		b.openedAt = log.Earliest()
	}
}

// passByCount passes the batches that the connector has come to, once as many events have
// arrived as they hold. quiet says that the last reading brought none: while they still come, some
// of those counted may be the application's.
func (b *backlog) passByCount(now time.Time, quiet bool) {
	if _, ok := b.timedLog(); !ok || !b.followsPosition() {
		return
	}
	unreached := b.trail.unreached()
	// Whatever has arrived so far was not these. An older position could not tell.
	if b.sight.current && unreached > 0 {
		b.released = max(b.released, unreached)
	}
	if quiet && unreached == 0 && b.released <= 0 {
		b.passed(now, b.trail.drop(func(batch) bool { return true }))
	}
}

// unreached is the events of the batches that began after the connector's time.
func (t *trail) unreached() (events int64) {
	const second, millisecond = 1_000_000, 1_000
	latest := t.position + millisecond
	if t.position%second == 0 {
		latest = t.position + second
	}
	for _, b := range t.batches {
		if b.From >= latest {
			events += b.Events
		}
	}
	return events
}
