package lag

import "time"

// droppedAfter is how long an event counts as on its way in a chain that may drop it.
const droppedAfter = 5 * time.Second

// followsPosition reports whether batches count until the connector has passed them.
// They do while the topic is empty, since our first events will bring a position.
func (b *backlog) followsPosition() bool {
	return b.log != nil && b.sight.method != unreadable && !b.mayDrop
}

// awaited is our events that have not reached the topic. The offsets alone would take
// the application's events, and repeats, for ours; the position alone would miss a
// partition that is slower than the others.
func (b *backlog) awaited() int64 {
	if !b.followsPosition() {
		return b.unarrived()
	}
	return max(b.unarrived(), b.reserved+b.trail.events)
}

// skipIdleLog moves the trail up to the present while nothing of ours is on its way, so
// that no search for our events starts further back than they can be.
func (b *backlog) skipIdleLog() {
	if _, searched := b.log.(SearchableLog); searched && b.reserved == 0 && b.trail.events == 0 {
		b.trail.clear(b.log.Head())
	}
}

// stamp adds events that have just been written to the trail.
func (b *backlog) stamp(now time.Time, events int64) {
	if events <= 0 || !b.followsPosition() && !b.mayDrop {
		return
	}
	written := batch{Events: events, From: b.openedAt, At: now, queued: b.trail.events + events}
	if b.log != nil {
		written.Through = b.log.Head()
	}
	b.trail.add(written)
}

func (b *backlog) followTrail(now time.Time, s sight) {
	b.sight = s
	switch {
	case b.mayDrop:
		b.trail.drop(func(old batch) bool { return now.Sub(old.At) >= droppedAfter })
		b.released = min(b.released, b.trail.events)
	case b.followsPosition():
		b.trail.see(now, s.position)
		b.clear(now, s.position)
	default:
		b.trail.drop(func(batch) bool { return true })
	}
}

func (b *backlog) clear(now time.Time, through Position) {
	if b.followsPosition() {
		b.passed(now, b.trail.clear(through))
	}
}

func (b *backlog) passed(now time.Time, batches []batch) {
	for _, passed := range batches {
		if b.onPass != nil {
			b.onPass(now, passed)
		}
	}
	b.noteCredit(now)
}

// restoreTrail takes up saved batches, and stamps the events that landed after they were saved.
func (b *backlog) restoreTrail(now time.Time, l *ledger, landed int64) {
	b.trail = trail{cleared: l.Cleared, position: b.trail.position, inherited: true}
	for _, saved := range l.Batches {
		b.trail.add(saved)
	}
	b.openedAt, b.bundles = l.OpenedAt, l.Bundles
	b.stamp(now, l.Unstamped+landed)
	b.followTrail(now, b.sight)
	b.skipCounting()
	if len(b.bundles) > 0 {
		b.at = time.Time{} // The groups' lag was read without them.
	}
}
