package pipeline_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"example.com/backfill/pipeline"
)

// application changes a source at each tick. stop returns when each document was last written.
func (w *world) application(seed uint64, every time.Duration) (stop func() map[pipeline.Key]time.Time) {
	rng := rand.New(rand.NewPCG(seed, 1))
	written := map[pipeline.Key]time.Time{}
	stopped := make(chan struct{})
	go func() {
		for n := 1; ; n++ {
			select {
			case stopped <- struct{}{}:
				return
			case <-w.t.Context().Done():
				return
			case <-time.After(every):
			}
			i := rng.IntN(len(w.keys))
			w.put(i, func(d *document) { d.source = n * 100_000 })
			written[keyOf(i)] = time.Now()
		}
	}()
	return func() map[pipeline.Key]time.Time {
		<-stopped
		return written
	}
}

func (w *world) expectRightAsPromised(written map[pipeline.Key]time.Time, notBefore time.Time) {
	w.t.Helper()
	asOf := w.checkpoint().RightAsOf()
	if asOf.Before(notBefore) {
		w.t.Fatalf("right as of %v, which is before %v", asOf, notBefore)
	}
	for key, doc := range w.contents() {
		if _, rejected := w.rejects[key]; !rejected && written[key].Before(asOf) && doc.target != doc.source+1 {
			w.t.Fatalf("document %s is %+v, and unwritten since %v", key, doc, asOf)
		}
	}
}

func TestCrashesBesideAWriterLeaveAllRightAsPromised(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, 400, func(t *testing.T, w *world) {
				rng := rand.New(rand.NewPCG(seed, 0))
				w.logRoom = rng.IntN(2) * 500
				for run := range uint64(2) {
					stop := w.application(2*seed+run, 2*time.Second)
					time.Sleep(time.Minute)
					began := time.Now()
					for err := errKilled; err != nil; err = w.unlucky(rng).run() {
						expect(t, err, errKilled)
					}
					w.expectRightAsPromised(stop(), began)
				}
			})
		})
	}
}

func TestJobEndsThoughTheApplicationOutrunsIt(t *testing.T) {
	for name, logRoom := range map[string]int{"in a long log": 0, "off the end of the log": 1500} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3000, func(t *testing.T, w *world) {
				w.logRoom = logRoom
				began := time.Now()
				// 20 writes a second against our 5.
				stop := w.application(1, 50*time.Millisecond)
				p := w.start(pipeline.Pace{BatchSize: 20, Workers: 1})
				p.on("Write", func(c call) error {
					time.Sleep(time.Duration(len(c.changes)) * 200 * time.Millisecond)
					return c.run()
				})
				time.AfterFunc(6*time.Hour, func() { p.stop(errors.New("still running after six hours")) })
				expect(t, p.run(), nil)
				w.expectRightAsPromised(stop(), began)
				equal(t, "keys held at once", p.mostKeys <= 20, true)
				equal(t, "still writing", p.runner.Snapshot().StillWriting || logRoom > 0, true)
			})
		})
	}
}

func TestFinishedJobIsNotScannedAgain(t *testing.T) {
	for range 20 {
		inWorld(t, 50, func(t *testing.T, w *world) {
			p := w.start(pipeline.Pace{})
			p.onFirst("Write", func(c call) error {
				w.with(func() { w.keys = append(w.keys, keyOf(50)) })
				w.put(50, func(d *document) { d.source = 50 })
				return c.run()
			})
			expect(t, p.run(), nil)

			w.put(7, func(d *document) { d.source = 700 })
			p = w.start(pipeline.Pace{})
			p.on("Scan", func(call) error { return errors.New("scanned again") })
			expect(t, p.run(), nil)
			w.expectRight()
		})
	}
}

func TestFollowMendsUntilStoppedAndSurvivesALostPosition(t *testing.T) {
	inWorld(t, 50, func(t *testing.T, w *world) {
		p := w.start(pipeline.Pace{})
		p.job.Follow = true
		wait := background(p.run)
		time.Sleep(time.Second)
		w.put(7, func(d *document) { d.source = 700 })
		time.Sleep(time.Second)
		w.expectRight()

		w.with(func() { w.docs[keyOf(8)], w.log, w.logRoom = document{source: 800}, append(w.log, w.log...), 10 })
		time.Sleep(time.Second)
		w.expectRight()
		signal := errors.New("signal")
		p.stop(signal)
		expect(t, wait(), signal)

		p = w.start(pipeline.Pace{})
		p.job.Follow, p.job.Feed = true, nil
		equal(t, "follow with no feed is refused", errors.As(p.run(), new(*pipeline.RefusedError)), true)
	})
}
