package lag

import "time"

// noCommit is Kafka's offset for a partition on which a group has never committed.
const noCommit = -1

// offsets is one reading of the topic. Lag and ends come from the same reply, so
// an event is counted either as lag or as not yet arrived, never as neither.
type offsets struct {
	ends   []int64 // by partition
	groups []groupLag
	shares map[string]float64 // by broker, the copies that it stores of an event
	sight  sight
}

// groupLag is where one group stands on the topic.
type groupLag struct {
	name      string
	lag       int64
	next      []int64 // by partition, the first offset that it has yet to read
	lost      int64   // deleted by retention before the group read them
	position  int64   // the sum of its commits, to tell whether it moves
	committed bool    // on at least one partition
	behind    bool    // by more than the marker that a transaction leaves on a partition
}

// measureGroup takes each partition's start, end and commit.
func measureGroup(name string, starts, ends, commits []int64) groupLag {
	g := groupLag{name: name}
	for partition, commit := range commits {
		start, end := starts[partition], ends[partition]
		lag := max(end-max(commit, start), 0)
		g.lag, g.next = g.lag+lag, append(g.next, max(commit, start))
		g.behind = g.behind || lag > 1
		if commit != noCommit {
			g.committed = true
			g.position += commit
			g.lost += max(start-commit, 0)
		}
	}
	return g
}

// consumer is a group as followed over many readings.
type consumer struct {
	groupLag
	lastCommit   time.Time // when its position last moved
	waitingSince time.Time // since when it has had events to read and has not moved
	drains       int       // commits in a row that emptied a backlog which held us
	warnedOfLoss bool
	pace         groupPace
}

// follow applies the group's next reading. If its position moved, it returns the
// time since it last did.
func (c *consumer) follow(at time.Time, g groupLag) (interval time.Duration) {
	moved := g.position != c.position
	if moved {
		interval, c.lastCommit = at.Sub(c.lastCommit), at
	}
	if moved || !c.behind {
		c.waitingSince = at
	}
	c.groupLag = g
	return interval
}
