package pacing

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"example.com/backfill/internal/e2e"
	"example.com/backfill/internal/testserver"
	"example.com/backfill/internal/testserver/consumer"
	"example.com/backfill/internal/testserver/relay"
	"example.com/backfill/internal/testserver/seed"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	addDay     = "update: { set: { lastModifiedDay: { day_of: lastModifiedTime, timezone: Asia/Shanghai } } }\n"
	partitions = 3
	// noArrivals is said after seconds of waiting, which gives a leak time to show.
	noArrivals = "have not reached topic"
)

// chain is a collection of work orders, and what lies downstream of it.
type chain struct {
	*e2e.Job
	t         *testing.T
	documents int64
	kafka     *testserver.Kafka
	// topic names the consumer's group too.
	topic    string
	relay    *relay.Relay
	consumer *consumer.Consumer
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func seeded(t *testing.T, documents int) *chain {
	t.Helper()
	c := &chain{t: t, Job: e2e.NewJob(t, testserver.SharedMongo(t)), documents: int64(documents)}
	must(t, seed.Insert(t.Context(), c.Coll, documents, seed.WorkOrders(30)))
	return c
}

// relayed is a whole chain, whose consumer takes rate events a second.
func relayed(t *testing.T, cluster *testserver.Kafka, documents, rate int) *chain {
	t.Helper()
	c := seeded(t, documents)
	c.kafka, c.topic = cluster, cluster.Topic(t, partitions)
	var err error
	c.relay, err = relay.Start(t.Context(), relay.Config{Collection: c.Coll, Brokers: cluster.Brokers, Topic: c.topic})
	must(t, err)
	t.Cleanup(func() { _ = c.relay.Stop() })
	c.startConsumer(rate)
	return c
}

func (c *chain) startConsumer(rate int) {
	c.t.Helper()
	var err error
	c.consumer, err = consumer.Start(c.t.Context(), consumer.Config{Brokers: c.kafka.Brokers, Topic: c.topic, Group: c.topic, Rate: rate})
	must(c.t, err)
	c.t.Cleanup(c.consumer.Stop)
}

func (c *chain) writeJob(maxLag int, more string) {
	c.Write(addDay + more + fmt.Sprintf("\nguards:\n  database: { min_free_disk: 1MiB }\n"+
		"  kafka: { brokers: %q, topic: %s, groups: %[2]s, max_lag: %d, min_free_disk: 1MiB }\n", strings.Join(c.kafka.Brokers, ","), c.topic, maxLag))
}

// filled counts the documents that have a day, right or wrong.
func (c *chain) filled() int64 {
	c.t.Helper()
	n, err := c.Coll.CountDocuments(c.t.Context(), bson.M{"lastModifiedDay": bson.M{"$exists": true}})
	must(c.t, err)
	return n
}

func (c *chain) wantFilled(want int64) {
	c.t.Helper()
	if got := c.filled(); got != want {
		c.t.Fatalf("%d documents have a day, not %d", got, want)
	}
}

func (c *chain) wantWrong(want int64) {
	c.t.Helper()
	got, err := seed.WrongDays(c.t.Context(), c.Coll)
	if must(c.t, err); got != want {
		c.t.Fatalf("%d documents lack the right day, not %d", got, want)
	}
}

func (c *chain) awaitCommitted(events int64) {
	c.t.Helper()
	testserver.Eventually(c.t, "the consumer to commit", func() bool { return c.consumer.Committed() >= events })
}

// measureBacklog counts changes on a stream of its own, less the group's commits at the broker.
// peak waits for one change a document, and gives the largest difference.
func (c *chain) measureBacklog() (peak func() int64) {
	c.t.Helper()
	ctx := c.t.Context()
	stream, err := c.Coll.Watch(ctx, mongo.Pipeline{{{Key: "$project", Value: bson.M{"_id": 1}}}})
	must(c.t, err)
	var changes, most int64
	done := make(chan error, 1)
	go func() {
		defer stream.Close(ctx)
		for changes < c.documents && stream.Next(ctx) {
			if changes++; stream.RemainingBatchLength() > 0 {
				continue
			}
			// Commits are read second, so that a slow test can never overstate the backlog.
			commits, err := c.commits(ctx)
			if err != nil {
				done <- err
				return
			}
			most = max(most, changes-commits)
		}
		done <- stream.Err()
	}()
	return func() int64 {
		must(c.t, <-done)
		return most
	}
}

func (c *chain) commits(ctx context.Context) (total int64, err error) {
	client := kafka.Client{Addr: kafka.TCP(c.kafka.Brokers...)}
	reply, err := client.OffsetFetch(ctx, &kafka.OffsetFetchRequest{GroupID: c.topic})
	if err != nil {
		return 0, err
	}
	for _, partition := range reply.Topics[c.topic] {
		total += partition.CommittedOffset
	}
	return total, reply.Error
}
