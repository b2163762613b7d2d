package pacing

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"example.com/backfill/internal/testserver"
)

// stall runs a command until it blames the connector, and kills it.
func (c *chain) stall(args ...string) {
	c.t.Helper()
	c.Start(append(args, "--yes")...).AwaitLog(noArrivals).Says("connector is running", "the topic it writes", c.topic).Kill()
}

func TestADeadConnectorStopsTheJobThroughKillsUndoAndReset(t *testing.T) {
	t.Parallel()
	c := relayed(t, testserver.SharedKafka(t), 1200, 0)
	c.relay.Pause()
	c.writeJob(500, "")
	for range 2 {
		c.stall("run")
		c.wantFilled(500)
	}
	c.Do(0, "plan").Says("holds", "500 events, limit 500 events")
	c.stall("undo")
	c.wantFilled(500)
	c.Do(0, "reset", "--yes")

	run := c.Start("run", "--yes").AwaitLog(noArrivals)
	c.wantFilled(500)
	c.relay.Resume()
	run.Expect(0)
	c.wantWrong(0)
}

func TestAKillInMidWriteNeitherLeaksNorLosesCredit(t *testing.T) {
	t.Parallel()
	c := relayed(t, testserver.SharedKafka(t), 1200, 0)
	c.relay.Pause()
	proxy, uri := testserver.SharedMongo(t).Proxy(t)
	c.URI = uri
	c.writeJob(500, "pace: { batch_size: 100, workers: 1 }")
	// The first field of the command, without the document's length and its end.
	command, err := bson.Marshal(bson.M{"update": c.Coll.Name()})
	must(t, err)

	for _, lands := range []bool{true, false, true} {
		held, release := proxy.Hold(command[4 : len(command)-1])
		run := c.Start("run", "--yes")
		select {
		case <-held:
		case <-run.Exited():
			t.Fatalf("the run ended before it wrote: %s", run.Stderr())
		}
		if run.Kill(); !lands {
			proxy.Cut()
		}
		release()
	}

	run := c.Start("run", "--yes").AwaitLog(noArrivals)
	c.wantFilled(500)
	c.relay.Resume()
	run.Expect(0)
	c.wantWrong(0)
	c.awaitCommitted(c.documents)
	c.Do(0, "plan").Says(": 0 events, limit 500 events")
}

func TestMendingRepairAndUndoTakeCreditToo(t *testing.T) {
	t.Parallel()
	c := relayed(t, testserver.SharedKafka(t), 800, 0)
	c.writeJob(10_000, "")
	c.Do(0, "run", "--yes")
	c.writeJob(500, "")
	// behindADeadRelay runs a command once the chain has drained, and looks at it while it is held.
	behindADeadRelay := func(events int64, look func(), args ...string) {
		c.awaitCommitted(events)
		c.relay.Pause()
		command := c.Start(append(args, "--yes")...).AwaitLog(noArrivals)
		look()
		c.relay.Resume()
		command.Expect(0)
	}
	moveSources := func() {
		aWeekOn := bson.M{"lastModifiedTime": bson.M{"$add": bson.A{"$lastModifiedTime", 7 * 86_400_000}}}
		_, err := c.Coll.UpdateMany(t.Context(), bson.M{}, mongo.Pipeline{{{Key: "$set", Value: aWeekOn}}})
		must(t, err)
	}

	moveSources()
	behindADeadRelay(2*c.documents, func() { c.wantWrong(300) }, "run")
	c.wantWrong(0)
	moveSources()
	behindADeadRelay(4*c.documents, func() { c.wantWrong(300) }, "verify", "--repair")
	c.wantWrong(0)
	// Undo begins with the newest changes, which are the repair's.
	behindADeadRelay(5*c.documents, func() { c.wantWrong(500) }, "undo")
	c.wantFilled(0)
}
