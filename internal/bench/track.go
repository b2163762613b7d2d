package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"example.com/backfill/internal/testserver"
)

// track is the servers and the program that every race uses.
type track struct {
	dir     string
	program string
	mongo   *testserver.Mongo
	client  *mongo.Client
	coll    *mongo.Collection
	// stops end what a lap has started.
	stops []func()
}

func openTrack(ctx context.Context) (*track, error) {
	dir, err := os.MkdirTemp("", "backfill-bench-")
	if err != nil {
		return nil, err
	}
	t := &track{dir: dir}
	if t.program, err = testserver.Build(ctx, testserver.Backfill); err != nil {
		t.close()
	}
	return t, err
}

func (t *track) close() {
	t.endLap()
	_ = os.RemoveAll(t.dir)
}

func (t *track) endLap() {
	for _, stop := range slices.Backward(t.stops) {
		stop()
	}
	t.stops = nil
}

// beginLap starts a new server, since a used one spends a varying part of its time on evicting
// what earlier laps left in its cache.
func (t *track) beginLap(ctx context.Context) (err error) {
	t.endLap()
	if t.mongo, err = testserver.StartMongo(ctx, testserver.MongoOptions{CacheGB: 8, OplogSizeMB: 8192}); err != nil {
		return err
	}
	t.stops = append(t.stops, t.mongo.Stop)
	if t.client, err = mongo.Connect(options.Client().ApplyURI(t.mongo.URI).SetWriteConcern(writeconcern.Majority())); err != nil {
		return err
	}
	t.stops = append(t.stops, func() { _ = t.client.Disconnect(ctx) })
	t.coll = t.client.Database("bench").Collection("documents")
	return nil
}

// settle flushes the seeding, so that no contender pays for it.
func (t *track) settle(ctx context.Context) error {
	return t.client.Database("admin").RunCommand(ctx, bson.M{"fsync": 1}).Err()
}

// backfill times one whole process, on a job whose source is the track's collection.
func (t *track) backfill(ctx context.Context, job string, args ...string) (lap, error) {
	path := filepath.Join(t.dir, "job.yaml")
	head := fmt.Sprintf("version: 1\nname: bench\nsource: { uri: %q, database: bench, collection: documents }\n", t.mongo.URI)
	if err := os.WriteFile(path, []byte(head+job), 0o600); err != nil {
		return lap{}, err
	}
	return timeProcess(ctx, t.program, append(args, path)...)
}

func timeProcess(ctx context.Context, program string, args ...string) (lap, error) {
	command := testserver.Command(ctx, program, args...)
	var output bytes.Buffer
	command.Stdout, command.Stderr = &output, &output
	began := time.Now()
	if err := command.Start(); err != nil {
		return lap{}, err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()

	// The peak that wait reports would include this process's own, from before the exec.
	var result lap
	child := process.Process{Pid: int32(command.Process.Pid)}
	for ticks := time.Tick(25 * time.Millisecond); ; {
		select {
		case <-ticks:
			if memory, err := child.MemoryInfoWithContext(ctx); err == nil {
				result.peakRSS = max(result.peakRSS, memory.RSS)
			}
		case err := <-ended:
			if result.took = time.Since(began); err != nil {
				return result, fmt.Errorf("%w\n%s", err, &output)
			}
			return result, nil
		}
	}
}
