package lag

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

const (
	// tallyBytes bounds a reply, and tallyTime a reading. The next one goes on from there.
	tallyBytes = 2 << 20
	tallyTime  = time.Second
)

// tally is a count of the job's table's changes in a stretch of a topic.
type tally struct {
	from, through           []int64 // by partition
	changes, records, bytes int64
}

// count reads every record from the given offsets towards ends.
func (p *positionReader) count(ctx context.Context, l layout, from, starts, ends []int64) (*tally, error) {
	t := &tally{from: from, through: slices.Clone(starts)}
	for i, offset := range from[:min(len(from), len(ends))] {
		if offset <= ends[i] { // or else the topic was made again
			t.through[i] = max(offset, starts[i])
		}
	}
	var mu sync.Mutex
	for began, before := time.Now(), int64(-1); sum(t.through) > before && time.Since(began) < tallyTime; {
		before = sum(t.through)
		var due []fetchPoint
		for i, next := range t.through {
			if next < ends[i] {
				due = append(due, fetchPoint{partition: int32(i), offset: next})
			}
		}
		err := p.tail.cluster.fetch(ctx, l, p.tail.topic, due, tallyBytes, func(partition int32, records protocol.RecordReader) error {
			mu.Lock()
			defer mu.Unlock()
			return eachRecord(records, ends[partition], func(record *protocol.Record) error { return t.add(p.log, partition, record) })
		})
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *tally) add(log ChangeLog, partition int32, record *protocol.Record) error {
	// A reply begins with the whole batch that holds the offset asked for.
	if record.Offset < t.through[partition] {
		return nil
	}
	t.through[partition] = record.Offset + 1
	if record.Value == nil {
		return nil
	}
	size := recordBytes(record)
	value, err := protocol.ReadAll(record.Value)
	if event, ok := log.ParseEvent(value); ok && event.Elsewhere == "" && event.Changes > 0 {
		t.changes, t.records, t.bytes = t.changes+int64(event.Changes), t.records+1, t.bytes+int64(size)
	}
	return err
}
