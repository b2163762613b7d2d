package lag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"
	"golang.org/x/sync/errgroup"
)

// parallelFetches bounds the connections that many groups cost.
const parallelFetches = 4

// commitsOfAll returns each group's commits, or nil for a group that could not be
// read, and the first such group's error.
func (t *topicReader) commitsOfAll(ctx context.Context, l layout, groups []string) ([][]int64, error) {
	all := make([][]int64, len(groups))
	var g errgroup.Group
	g.SetLimit(parallelFetches)
	for i, group := range groups {
		g.Go(func() (err error) {
			if all[i], err = t.commits(ctx, l, group); err != nil {
				t.forgetCoordinator(group)
				return fmt.Errorf("group %q: %w", group, err)
			}
			return nil
		})
	}
	return all, g.Wait()
}

// commits returns a group's commit on each partition, or noCommit.
func (t *topicReader) commits(ctx context.Context, l layout, group string) ([]int64, error) {
	addr, err := t.coordinator(ctx, l, group)
	if err != nil {
		return nil, err
	}
	asked := offsetfetch.RequestTopic{Name: t.topic, PartitionIndexes: make([]int32, len(l.partitions))}
	for i, p := range l.partitions {
		asked.PartitionIndexes[i] = p.PartitionIndex
	}
	response, err := call[*offsetfetch.Response](ctx, t.cluster, addr,
		&offsetfetch.Request{GroupID: group, Topics: []offsetfetch.RequestTopic{asked}})
	if err != nil {
		return nil, err
	}

	commits := slices.Repeat([]int64{noCommit}, len(l.partitions))
	code := response.ErrorCode
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			code = cmp.Or(code, p.ErrorCode)
			if p.PartitionIndex >= 0 && int(p.PartitionIndex) < len(commits) {
				commits[p.PartitionIndex] = max(p.CommittedOffset, noCommit)
			}
		}
	}
	// Apache Kafka answers an unknown group with no commits; other brokers, with this error.
	if err := codeError(code); err != nil && !errors.Is(err, kafka.GroupIdNotFound) {
		return nil, err
	}
	return commits, nil
}

func (t *topicReader) coordinator(ctx context.Context, l layout, group string) (string, error) {
	t.mu.Lock()
	addr, known := t.coordinators[group]
	t.mu.Unlock()
	if known {
		return addr, nil
	}
	response, err := call[*findcoordinator.Response](ctx, t.cluster, l.contact, &findcoordinator.Request{Key: group})
	if err != nil {
		return "", err
	}
	if err := codeError(response.ErrorCode); err != nil {
		return "", err
	}
	addr = address(response.Host, response.Port)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.coordinators[group] = addr
	return addr, nil
}

func (t *topicReader) forgetCoordinator(group string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.coordinators, group)
}
