package lag

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
	"golang.org/x/sync/errgroup"
)

// fetchPoint is where in a partition to begin.
type fetchPoint struct {
	partition int32
	offset    int64
}

// partitionReader takes one partition's part of a reply. Those of different leaders come at once.
type partitionReader func(partition int32, records protocol.RecordReader) error

// fetch sends one request to each leader, as a consumer of no group. A reply has at most maxBytes,
// but for its first batch, which a broker always sends whole.
func (c *cluster) fetch(ctx context.Context, l layout, topic string, from []fetchPoint, maxBytes int32, read partitionReader) error {
	leaders := make(map[int32]int32, len(l.partitions))
	for _, p := range l.partitions {
		leaders[p.PartitionIndex] = p.LeaderID
	}
	byLeader := map[string][]fetch.RequestPartition{}
	for _, point := range from {
		addr := l.brokers[leaders[point.partition]]
		byLeader[addr] = append(byLeader[addr], fetch.RequestPartition{
			Partition: point.partition, FetchOffset: point.offset, PartitionMaxBytes: maxBytes, CurrentLeaderEpoch: -1, LogStartOffset: -1})
	}
	var g errgroup.Group
	for addr, partitions := range byLeader {
		g.Go(func() error {
			response, err := call[*fetch.Response](ctx, c, addr, &fetch.Request{
				ReplicaID: -1, MaxBytes: maxBytes, SessionEpoch: -1, // a consumer that keeps no session
				Topics: []fetch.RequestTopic{{Topic: topic, Partitions: partitions}},
			})
			if errors.Is(err, errUnsupported) {
				return refusedError("the broker serves no version of Fetch that this program knows; upgrade backfill")
			}
			if err != nil {
				return err
			}
			return readReply(response, topic, len(l.partitions), read)
		})
	}
	return g.Wait()
}

func readReply(response *fetch.Response, topic string, partitions int, read partitionReader) error {
	if err := codeError(response.ErrorCode); err != nil {
		return fmt.Errorf("fetching from topic %q: %w", topic, err)
	}
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			switch {
			case kafka.Error(p.ErrorCode) == kafka.TopicAuthorizationFailed:
				return refusedError(fmt.Sprintf("the broker refuses to show the records of topic %q; grant Read on the topic", topic))
			case p.ErrorCode != 0:
				return fmt.Errorf("fetching partition %d of topic %q: %w", p.Partition, topic, codeError(p.ErrorCode))
			case p.RecordSet.Records == nil || p.Partition < 0 || int(p.Partition) >= partitions:
				continue // The reply was full.
			}
			if err := read(p.Partition, p.RecordSet.Records); err != nil {
				return fmt.Errorf("reading partition %d of topic %q: %w", p.Partition, topic, err)
			}
		}
	}
	return nil
}

// eachRecord leaves out records from end on, which the groups' lag does not count yet.
func eachRecord(records protocol.RecordReader, end int64, visit func(*protocol.Record) error) error {
	for {
		record, err := records.ReadRecord()
		if errors.Is(err, io.EOF) || err == nil && record.Offset >= end {
			return nil
		}
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
}
