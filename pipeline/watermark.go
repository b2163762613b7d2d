package pipeline

import "sync"

// watermark turns batches that finish in any order into a contiguous prefix.
type watermark struct {
	// advance is called for each batch in the order read, once it and all before it are done.
	advance func(progress)

	mu   sync.Mutex
	next int
	done map[int]progress
}

func newWatermark(advance func(progress)) *watermark {
	return &watermark{advance: advance, done: map[int]progress{}}
}

func (w *watermark) finish(serial int, p progress) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.done[serial] = p
	for {
		p, ok := w.done[w.next]
		if !ok {
			return
		}
		delete(w.done, w.next)
		w.next++
		w.advance(p)
	}
}
