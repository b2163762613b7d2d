package lag

import (
	"fmt"
	"math"
	"time"
)

const (
	// creditPatience is how long a hold waits for the full margin before it takes
	// what there is. The application's own lag may never leave that much free.
	creditPatience = 2 * time.Second
	// minCommitInterval is the shortest that polling can tell from continuous commits.
	minCommitInterval = 500 * time.Millisecond
	// drainsToTell keeps one lucky commit from being reported as a pattern.
	drainsToTell = 3
)

// backlog is the policy for credit: the worst group's lag plus our events that
// have not reached the topic must never exceed maxLag.
type backlog struct {
	topic  string
	maxLag int64
	// weight is the most events that one change can make, and what it counts for until it arrives.
	weight  int64
	sharers int64
	account

	log      ChangeLog // nil: the connector has no position
	mayDrop  bool      // our events need not reach the topic
	produces bool      // there is no connector: our writes are to the topic
	trail    trail
	onPass   func(time.Time, batch) // may be nil
	sight    sight
	shares   map[string]float64 // by broker
	arrived  int64              // everybody's events since the first reading

	openedAt Position // in a TimedLog, before the writes of every open reservation
	bundles  []bundle // that some group has yet to read

	at        time.Time // when the last read began
	topicEnds []int64
	err       string
	consumers []*consumer

	shortSince time.Time // when credit ran short, or was last nil; zero while there is enough
	quietSince time.Time // since when we have awaited events and none has come
	toldOfRate bool
}

// observe applies a reading, and returns what the user should be told of it.
func (b *backlog) observe(began time.Time, o offsets, err error) (notices []string) {
	b.at, b.err = began, ""
	if err != nil {
		b.err = err.Error()
		return nil
	}
	arrived := b.countArrivals(o)
	b.arrived, b.shares, b.topicEnds = b.arrived+arrived, o.shares, o.ends
	if was := b.sight.method; o.sight.method == unreadable && was != unreadable && b.trail.events > 0 && !b.mayDrop {
		notices = append(notices, "From now on max_lag is approximate if others write to the topic: "+o.sight.obstacle+".")
	}
	b.followTrail(began, o.sight)
	b.passByCount(began, arrived == 0)
	b.skipCounting()
	b.unbundle(o.groups)
	if arrived > 0 || b.awaited() == 0 || b.quietSince.IsZero() {
		b.quietSince = began
	}
	known := make(map[string]*consumer, len(b.consumers))
	for _, c := range b.consumers {
		known[c.name] = c
	}
	b.consumers = b.consumers[:0]
	for _, g := range o.groups {
		c := known[g.name]
		if c == nil {
			c = &consumer{groupLag: g, lastCommit: began, waitingSince: began}
		}
		b.consumers = append(b.consumers, c)
		notices = append(notices, b.followConsumer(c, g)...)
	}
	b.noteCredit(began)
	return notices
}

func (b *backlog) countArrivals(o offsets) int64 {
	if o.sight.bundled {
		return b.countBundled(o)
	}
	return b.advance(o.ends, b.worth(o.sight))
}

func (b *backlog) followConsumer(c *consumer, g groupLag) (notices []string) {
	if g.lost > 0 && !c.warnedOfLoss {
		c.warnedOfLoss = true
		notices = append(notices, fmt.Sprintf(
			"Group %q has lost %s of topic %q: retention deleted them before it read them.",
			g.name, Events.format(float64(g.lost)), b.topic))
	}
	heldUs := !b.shortSince.IsZero() && c.lag > b.maxLag/2
	interval := c.follow(b.at, g)
	if interval > 0 {
		c.pace.commit(interval, g, b.awaited(), heldUs)
	}
	switch {
	case interval == 0:
	case heldUs && g.lag <= b.margin() && interval >= minCommitInterval:
		c.drains++ // It had read everything, and sat idle until its commit.
	default:
		c.drains = 0
	}
	if c.drains >= drainsToTell && !b.toldOfRate {
		b.toldOfRate = true
		notices = append(notices, fmt.Sprintf(
			"Group %q keeps up but commits only every %s, so max_lag of %s limits the job to about %s. "+
				"To go faster, raise max_lag or commit more often.",
			g.name, interval.Round(100*time.Millisecond), Events.format(float64(b.maxLag)),
			PerSecond.format(math.Round(float64(b.maxLag)/interval.Seconds()))))
	}
	return notices
}

// restore replaces the account with a saved one, brought up to the last reading.
func (b *backlog) restore(ends []int64, unarrived int64) {
	current := b.ends
	b.account = account{ends: ends, released: max(unarrived, 0)}
	if current != nil && !b.sight.bundled {
		b.advance(current, b.worth(b.sight))
	}
}

// worth is what one record on the topic settles. Without tombstones it is a whole change, or
// the job would wait for ever for records that never come.
func (b *backlog) worth(s sight) int64 {
	if s.tombstones {
		return 1
	}
	return b.weight
}

func (b *backlog) worst() consumer {
	var worst consumer
	for i, c := range b.consumers {
		if i == 0 || c.lag > worst.lag {
			worst = *c
		}
	}
	return worst
}

func (b *backlog) free() int64 {
	return min(b.allowance(), b.maxLag-b.othersMayHave()-b.worst().lag) - b.awaited()
}

// margin is the credit that is worth ending a hold for.
func (b *backlog) margin() int64 { return max(b.allowance()/10, b.weight) }

// noteCredit begins or ends a shortage after the free credit has changed.
func (b *backlog) noteCredit(now time.Time) {
	switch free := b.free(); {
	case free >= b.margin():
		b.shortSince = time.Time{}
	case free < b.weight:
		b.shortSince = now
	}
}

// ask begins a shortage if what is free would only be a dribble of what is wanted.
func (b *backlog) ask(now time.Time, want int64) {
	if b.shortSince.IsZero() && b.free() < min(want, b.margin()) {
		b.shortSince = now
	}
}

func (b *backlog) short(now time.Time) bool {
	return b.free() < b.weight || !b.shortSince.IsZero() && now.Sub(b.shortSince) < creditPatience
}

func (b *backlog) reserve(now time.Time, n int64) {
	b.skipIdleLog()
	b.noteOpening()
	b.reserved += n
	b.shortSince = time.Time{}
	b.noteCredit(now)
}
