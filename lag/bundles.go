package lag

import "slices"

// maxBundles bounds their list, which is saved with every checkpoint.
const maxBundles = 32

// Some connectors put many changes in one record. Offsets then understate both what has arrived
// and what a group has yet to read, so the backlog is kept in changes, counted by reading the records.

// bundle is the records that one reading brought.
type bundle struct {
	// Ends are the offsets, by partition, before which they all lie.
	Ends []int64 `json:"end_offsets"`
	// Surplus is their changes beyond the one each that a group's lag counts.
	Surplus int64 `json:"surplus"`
}

func (b bundle) readBy(g groupLag, topicEnds []int64) bool {
	for partition, end := range b.Ends[:min(len(b.Ends), len(g.next))] {
		// A topic that was made again ends sooner.
		if g.next[partition] < min(end, topicEnds[partition]) {
			return false
		}
	}
	return true
}

// countBundled applies a tally, and returns the changes that arrived. The account's offsets are
// then where counting goes on, which may be short of the topic's ends.
func (b *backlog) countBundled(o offsets) int64 {
	if b.ends == nil {
		b.ends = o.ends
	}
	t := o.sight.tally
	if t == nil || !slices.Equal(t.from, b.ends) { // A ledger was restored meanwhile.
		return 0
	}
	b.ends, b.released = t.through, max(b.released-t.changes*b.weight, -b.reserved)
	b.addBundle(bundle{Ends: t.through, Surplus: t.changes - t.records})
	return t.changes
}

// skipCounting spares the reading of records while none can be ours. Changes that the connector
// has passed uncounted are taken to be among the newest.
func (b *backlog) skipCounting() {
	if !b.sight.bundled || b.reserved+b.trail.events > 0 {
		return
	}
	b.addBundle(bundle{Ends: b.topicEnds, Surplus: b.released / b.weight})
	b.ends, b.released = b.topicEnds, 0
}

func (b *backlog) addBundle(added bundle) {
	if added.Surplus <= 0 {
		return
	}
	if last := len(b.bundles) - 1; last+1 >= maxBundles {
		added.Surplus += b.bundles[last].Surplus
		b.bundles = b.bundles[:last]
	}
	b.bundles = append(b.bundles, added)
}

// unbundle adds to each group's lag the surplus of the bundles that it has not read to their end.
func (b *backlog) unbundle(groups []groupLag) {
	b.bundles = slices.DeleteFunc(b.bundles, func(counted bundle) bool {
		readByAll := true
		for i, g := range groups {
			if !counted.readBy(g, b.topicEnds) {
				groups[i].lag, readByAll = g.lag+counted.Surplus, false
			}
		}
		return readByAll
	})
}
