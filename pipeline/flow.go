package pipeline

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// readTarget keeps each query short enough to be no burden on a busy database.
const readTarget = 500 * time.Millisecond

// flow is one pass: a reader, transformers, a queue bounded in bytes, and consumers.
type flow struct {
	source Source
	from   Position
	task   Task
	// ordered lets one batch finish before the next is read, for a source that repeats keys.
	ordered bool
	workers int
	sizer   *sizer
	retrier *retrier
	// consume finishes a batch, and advance books it once all before it are finished too.
	consume func(context.Context, *batch) error
	advance func(progress)
}

func (f *flow) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	mark := newWatermark(f.advance)
	room := semaphore.NewWeighted(flowBytes)
	read, judged := make(chan *batch), make(chan *batch)

	group.Go(func() error {
		defer close(read)
		return f.read(ctx, room, read)
	})
	var transformers sync.WaitGroup
	for range f.workers {
		transformers.Add(1)
		group.Go(func() error {
			defer transformers.Done()
			for b := range read {
				b.judgeSome(f.task.Transformer)
				if err := send(ctx, judged, b); err != nil {
					return err
				}
			}
			return nil
		})
		group.Go(func() error {
			for b := range judged {
				if err := f.consume(ctx, b); err != nil {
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
	return group.Wait()
}

func (f *flow) read(ctx context.Context, room *semaphore.Weighted, out chan<- *batch) error {
	position := f.from
	for serial := 0; ; serial++ {
		page, bytes, err := f.readPage(ctx, position)
		if err != nil {
			return err
		}
		b := newBatch(serial, page, bytes)
		if room.Acquire(ctx, b.weight) != nil {
			return context.Cause(ctx)
		}
		if err := send(ctx, out, b); err != nil || page.Last {
			return err
		}
		if f.ordered {
			select {
			case <-b.done:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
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

// refill replaces a batch's changes with its next ones.
func (f *flow) refill(ctx context.Context, b *batch) (err error) {
	if len(b.records) > 0 {
		b.judgeSome(f.task.Transformer)
		return nil
	}
	b.readAt = time.Now()
	b.changes, b.refs, err = f.load(ctx, b, b.refs)
	return err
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
