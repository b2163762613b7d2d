package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

// race is one piece of work, done in several ways. The first contender is the yardstick.
type race struct {
	name, title string
	// optional races are long, and run only when named.
	optional bool
	// ownServer races start their database in prepare, and get no MongoDB.
	ownServer bool
	// maxRounds, if set, caps the rounds of a race whose times hardly vary.
	maxRounds int
	// prepare makes fresh data before each timing, and check judges what the contender left.
	prepare, check func(context.Context, *track) error
	contenders     []contender
}

type contender struct {
	name string
	run  func(context.Context, *track) (lap, error)
}

// lap is one timing. Memory is known only of a separate process.
type lap struct {
	took    time.Duration
	peakRSS uint64
	remark  string
	// estimate marks a time that is scaled up from a part of the work. It is taken once.
	estimate bool
}

// timed makes a contender's run of work that happens inside this process.
func timed(work func(context.Context, *track) error) func(context.Context, *track) (lap, error) {
	return func(ctx context.Context, t *track) (lap, error) {
		began := time.Now()
		err := work(ctx, t)
		return lap{took: time.Since(began)}, err
	}
}

func (r race) hold(ctx context.Context, t *track) error {
	fmt.Printf("\n%s: %s\n", r.name, r.title)
	laps := make([][]lap, len(r.contenders))
	for round := 0; round < *rounds && (r.maxRounds == 0 || round < r.maxRounds); round++ {
		for turn := range r.contenders {
			i := (turn + round) % len(r.contenders)
			if round > 0 && laps[i][0].estimate {
				continue
			}
			result, err := r.lap(ctx, t, r.contenders[i])
			if err != nil {
				return fmt.Errorf("%s: %w", r.contenders[i].name, err)
			}
			laps[i] = append(laps[i], result)
		}
	}
	r.print(laps)
	return nil
}

func (r race) lap(ctx context.Context, t *track, c contender) (lap, error) {
	if err := r.setUp(ctx, t); err != nil {
		return lap{}, err
	}
	result, err := c.run(ctx, t)
	if err != nil || result.estimate {
		return result, err
	}
	return result, r.check(ctx, t)
}

func (r race) setUp(ctx context.Context, t *track) error {
	if r.ownServer {
		t.endLap()
		return r.prepare(ctx, t)
	}
	if err := t.beginLap(ctx); err != nil {
		return err
	}
	if err := r.prepare(ctx, t); err != nil {
		return err
	}
	return t.settle(ctx)
}

func (r race) print(laps [][]lap) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "  \tseconds\tspeed against the first\tpeak memory\t\n")
	for i, c := range r.contenders {
		var seconds, speeds []float64
		var peak uint64
		for round, l := range laps[i] {
			seconds, speeds = append(seconds, l.took.Seconds()), append(speeds, laps[0][round].took.Seconds()/l.took.Seconds())
			peak = max(peak, l.peakRSS)
		}
		memory := ""
		if peak > 0 {
			memory = fmt.Sprintf("%d MiB", peak>>20)
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\n", c.name, spread(seconds), spread(speeds), memory, laps[i][len(laps[i])-1].remark)
	}
}

func spread(values []float64) string {
	slices.Sort(values)
	n := len(values)
	return fmt.Sprintf("%.2f (%.2f-%.2f)", (values[(n-1)/2]+values[n/2])/2, values[0], values[n-1])
}
