package lag

// account counts our events that have not reached the topic.
//
// Invariants:
//  1. reserved + released is the number of such events, and is never negative.
//     Growth beyond it is someone else's and is forgotten at once: if it were
//     banked, it would hide a connector that dies later.
//  2. released is the count as of ends, so the two are saved together.
type account struct {
	ends     []int64 // by partition, at the last reading; nil before the first
	reserved int64   // granted and not yet released
	released int64   // negative while the events of open reservations have arrived early
}

func (a *account) unarrived() int64 { return a.reserved + a.released }

func (a *account) release(granted, used int64) {
	a.reserved -= granted
	a.released = max(a.released+used, -a.reserved)
}

// advance applies a reading of the end offsets and returns how many events arrived. Each
// settles worth of those that we counted.
func (a *account) advance(ends []int64, worth int64) int64 {
	var arrived int64
	if a.ends != nil {
		arrived = growth(a.ends, ends)
	}
	a.ends = ends
	a.released = max(a.released-arrived*worth, -a.reserved)
	return arrived
}

// growth counts the events appended between two readings of the end offsets.
func growth(before, after []int64) int64 {
	// Truncation after an unclean election takes a little off a partition's end. A topic
	// that lost partitions or most of its offsets was recreated, and all it holds is new.
	if len(after) < len(before) || sum(after) < sum(before)/2 {
		return sum(after)
	}
	grown := sum(after[len(before):])
	for partition, end := range before {
		grown += max(after[partition]-end, 0)
	}
	return grown
}

func sum(offsets []int64) (total int64) {
	for _, offset := range offsets {
		total += offset
	}
	return total
}
