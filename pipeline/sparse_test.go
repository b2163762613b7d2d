package pipeline_test

import (
	"sync/atomic"
	"testing"

	"example.com/backfill/pipeline"
)

func TestAScanWithLittleToWriteReadsOnceInLargePagesAndStillCatchesUp(t *testing.T) {
	const documents = 60_000
	inWorld(t, documents, func(t *testing.T, w *world) {
		for i := 100; i < documents; i++ {
			w.put(i, func(doc *document) { doc.target = doc.source + 1 })
		}
		p := w.start(pipeline.Pace{})
		var pages atomic.Int64
		p.on("Scan", func(c call) error {
			if pages.Add(1) == 8 {
				w.put(500, func(doc *document) { doc.source++ })
			}
			return c.run()
		})
		expect(t, p.run(), nil)
		w.expectRight()
		equal(t, "writes", w.written(), 101)
		if read := p.bytesRead / 16; read > documents+200 || pages.Load() > 20 {
			t.Errorf("%d documents were read in %d pages", read, pages.Load())
		}
	})
}
