package pipeline

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestSizerFollowsTimeAndBytes(t *testing.T) {
	for name, step := range map[string]struct {
		n, bytes int
		took     time.Duration
		want     int
	}{
		"fast doubles up to the ceiling":     {128, 0, time.Millisecond, 200},
		"instant":                            {128, 0, 0, 200},
		"nearly on target grows to fit":      {128, 0, 800 * time.Millisecond, 160},
		"a little slow keeps the first size": {128, 0, 4 * time.Second, 128},
		"slow shrinks to fit":                {128, 0, 6400 * time.Millisecond, 100},
		"very slow only halves":              {128, 0, time.Minute, 64},
		"a short last page says nothing":     {3, 0, 100 * time.Millisecond, 128},
		"an empty page says nothing":         {0, 0, time.Millisecond, 128},
		"large documents cut it at once":     {128, 8 * batchBytes, time.Millisecond, 16},
		"never below one":                    {1, 8 * batchBytes, time.Millisecond, 1},
	} {
		s := newSizer(200, time.Second)
		if s.observe(step.n, step.bytes, step.took); s.size() != step.want {
			t.Errorf("%s: got %d, want %d", name, s.size(), step.want)
		}
	}
	s := newSizer(5, time.Second)
	for _, want := range []int{2, 1, 1} {
		if s.failed(); s.size() != want {
			t.Errorf("after a failure: got %d, want %d", s.size(), want)
		}
	}
}

func TestWatermarkAdvancesOverTheFinishedPrefixOnly(t *testing.T) {
	for seed := range uint64(50) {
		advanced := 0
		mark := newWatermark(func(p progress) {
			if advanced++; p.counts.Examined != int64(advanced-1) {
				t.Fatalf("seed %d: batch %d came in place %d", seed, p.counts.Examined, advanced-1)
			}
		})
		finished := make([]bool, 13)
		for _, serial := range rand.New(rand.NewPCG(seed, 0)).Perm(12) {
			mark.finish(serial, progress{counts: Counts{Examined: int64(serial)}})
			finished[serial] = true
			if want := slices.Index(finished, false); advanced != want {
				t.Fatalf("seed %d: advanced over %d batches of %v", seed, advanced, finished)
			}
		}
	}
}

func TestQuotaHandsOnWhatWasNotUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQuota(10)
		first, _ := q.take(t.Context(), 25)
		next := make(chan int)
		go func() {
			granted, _ := q.take(t.Context(), 25)
			next <- granted
		}()
		synctest.Wait()
		q.settle(first, 7)
		second := <-next
		q.settle(second, second)
		if _, err := q.take(t.Context(), 1); first != 10 || second != 3 || !errors.Is(err, ErrMaxDocs) {
			t.Errorf("granted %d, %d and then %v", first, second, err)
		}
	})
}
