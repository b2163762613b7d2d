package pipeline

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// readTarget keeps each query short enough to be no burden on a busy database.
const readTarget = 500 * time.Millisecond

// errSliceOver ends a flow whose turn is over. It is not a failure.
var errSliceOver = errors.New("the pass's turn is over")

// flow is one pass: a reader, transformers, a queue bounded in bytes, and consumers.
type flow struct {
	source Source
	from   Position
	task   Task
	// ordered lets one batch finish before the next is read, for a source that repeats keys.
	ordered bool
	// slice, if not 0, is how long the flow may start new work.
	slice   time.Duration
	workers int
	sizer   *sizer
	retrier *retrier
	// consume finishes a batch. Only waits that are safe to abandon may end with turn.
	consume func(ctx, turn context.Context, b *batch) error
	advance func(progress)
}

// run reports whether every page up to the source's last has been consumed.
func (f *flow) run(ctx context.Context) (finished bool, err error) {
	group, ctx := errgroup.WithContext(ctx)
	turn, endTurn := context.WithCancelCause(ctx)
	defer endTurn(nil)
	// The turn's time counts from the first page, or a slow source would never get one through.
	clock := time.AfterFunc(math.MaxInt64, func() { endTurn(errSliceOver) })
	defer clock.Stop()
	mark := newWatermark(func(p progress) {
		f.advance(p)
		finished = p.last
	})
	room := semaphore.NewWeighted(flowBytes)
	read, judged := make(chan *batch), make(chan *batch)

	// A turn that ends must not cancel ctx, or it would cut short other workers' retries.
	stage := func(work func() error) {
		group.Go(func() error {
			if err := work(); !errors.Is(err, errSliceOver) {
				return err
			}
			return nil
		})
	}
	stage(func() error {
		defer close(read)
		return f.read(ctx, turn, clock, room, read)
	})
	var transformers sync.WaitGroup
	for range f.workers {
		transformers.Add(1)
		stage(func() error {
			defer transformers.Done()
			for b := range read {
				b.changes, b.records = b.judge(f.task.Transformer, b.records), nil
				if err := send(turn, judged, b); err != nil {
					return err
				}
			}
			return nil
		})
		stage(func() error {
			for b := range judged {
				if err := f.consume(ctx, turn, b); err != nil {
					return err
				}
				mark.finish(b.serial, b.progress)
				room.Release(b.weight)
				close(b.done)
			}
			return nil
		})
	}
	transformers.Wait()
	close(judged)
	err = group.Wait()
	return finished, err
}

func (f *flow) read(ctx, turn context.Context, clock *time.Timer, room *semaphore.Weighted, out chan<- *batch) error {
	position := f.from
	for serial := 0; ; serial++ {
		page, bytes, err := f.readPage(ctx, position)
		if err != nil {
			return err
		}
		b := newBatch(serial, page, bytes)
		if serial == 0 && f.slice > 0 {
			clock.Reset(f.slice)
		}
		if room.Acquire(turn, b.weight) != nil {
			return context.Cause(turn)
		}
		if err := send(turn, out, b); err != nil || page.Last {
			return err
		}
		if f.ordered {
			select {
			case <-b.done:
			case <-turn.Done():
			}
		}
		if turn.Err() != nil {
			return context.Cause(turn)
		}
		position = page.Next
	}
}

func (f *flow) readPage(ctx context.Context, after Position) (page Page, bytes int, err error) {
	err = f.retrier.do(ctx, "reading", func() error {
		began := time.Now()
		if page, err = f.source.Read(ctx, after, Limit{Keys: f.sizer.size(), Bytes: batchBytes}); err != nil {
			f.sizer.failed()
			return err
		}
		bytes = page.bytes()
		f.sizer.observe(page.Examined, bytes, time.Since(began))
		return nil
	})
	return page, bytes, err
}

// load reads as many of refs as fit in a batch, and returns their changes and the other refs.
func (f *flow) load(ctx context.Context, b *batch, refs []Ref) (changes []Change, rest []Ref, err error) {
	var records []Record
	err = f.retrier.do(ctx, "reading by key", func() error {
		records, rest, err = f.task.Loader.Load(ctx, refs, batchBytes)
		return err
	})
	return b.judge(f.task.Transformer, records), rest, err
}

func send(ctx context.Context, out chan<- *batch, b *batch) error {
	select {
	case out <- b:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
