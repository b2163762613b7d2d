package cli

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"example.com/backfill/internal/console"
	"example.com/backfill/internal/database"
	"example.com/backfill/internal/metrics"
	"example.com/backfill/internal/purge"
	"example.com/backfill/internal/report"
	"example.com/backfill/internal/timeline"
	"example.com/backfill/lag"
	"example.com/backfill/pipeline"
)

// operation is what tells one writing command from another.
type operation struct {
	purpose database.Purpose
	check   func(*connected, context.Context, *lag.Monitor) checked
	// describe says what is about to happen, or why it may not.
	describe func(*connected, checked) (string, error)
	run      func(context.Context, *pipeline.Runner, checked) error
}

// writing is one writing command, from its job file to its summary.
type writing struct {
	*program
	path  string
	flags writeFlags
	op    operation

	current  atomic.Pointer[shift]
	timeline atomic.Pointer[timeline.Timeline]
	measures *metrics.Run
	server   *server
	summary  report.Summary
}

func (p *program) write(ctx context.Context, path string, flags writeFlags, op operation) error {
	w := &writing{program: p, path: path, flags: flags, op: op,
		summary: report.Summary{Status: report.Status{State: report.StateRefused, Holds: []pipeline.Hold{}}}}
	err := w.explain(ctx, w.do(ctx))
	failure := p.failure(err)
	w.summary.Type, w.summary.ExitCode, w.summary.Error = "summary", failure.ExitCode, failure.Error
	w.summary.Problems, w.summary.Checks = failure.Problems, failure.Checks
	p.print(w.summary)
	w.signOff(failure.ExitCode)
	return err
}

// explain turns the way that the operation ended into the command's error.
func (w *writing) explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil && w.summary.Rejected > 0 {
		return leftOutError{fmt.Errorf("%s set aside; `backfill rejects` says why, and running again retries them",
			report.Counted(w.summary.Rejected, "document"))}
	}
	if code := exitCode(err); code == exitLimit || code > exitSignaled {
		return fmt.Errorf("%w; run the same command again to continue", err)
	}
	return err
}

func (w *writing) do(ctx context.Context) error {
	hangUps := watchHangUps()
	job, err := w.load(w.path)
	if err != nil {
		return err
	}
	w.summary.Job, w.summary.Collection = job.Name, job.Source.Namespace()
	w.measures = metrics.NewRun(job.Name, w.snapshot, w.guards)

	first, err := w.prepareShift(ctx, job)
	if err != nil {
		return err
	}
	w.current.Store(first)
	defer func() { w.current.Load().close() }()
	what, err := w.op.describe(first.connected, first.found)
	if err != nil {
		return err
	}
	first.warn()
	if w.server, err = w.serve(); err != nil {
		return err
	}
	if err := first.confirm(ctx, w.flags.yes, what); err != nil {
		return err
	}

	if w.flags.runTime > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, w.flags.runTime, errRunTime)
		defer cancel()
	}
	began := time.Now()
	stopWatching := w.watch()
	err = w.workShifts(ctx, hangUps)
	stopWatching()
	w.summarize(time.Since(began))
	return err
}

// watch keeps the timeline and shows progress.
func (w *writing) watch() (stop func()) {
	line := timeline.New()
	w.timeline.Store(line)
	observe := func() { line.Observe(w.snapshot(), w.guards().Readings) }
	stops := []func(){console.Every(timeline.Every, observe), w.console.ShowProgress(w.status), observe}
	if w.json {
		stops = append(stops, console.Every(console.LineEvery, func() { w.printJSON(w.status()) }))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func (w *writing) summarize(took time.Duration) {
	last, line := w.snapshot(), w.timeline.Load()
	if !last.Leased {
		return
	}
	w.summary = report.Summary{Status: w.status(), Seconds: took.Seconds(), Written: last.Written, Retries: last.Retries,
		StillWriting: last.StillWriting, Indexes: w.current.Load().indexes,
		Time: line.Spent(), Peaks: report.NewReadings(line.Peaks()), Advice: line.Advice()}
}

func (w *writing) snapshot() pipeline.Snapshot {
	if s := w.current.Load(); s != nil {
		return s.snapshot()
	}
	return pipeline.Snapshot{}
}

func (w *writing) guards() metrics.Guards {
	if s := w.current.Load(); s != nil {
		return metrics.Guards{Readings: s.monitor.Readings(), Groups: s.monitor.Groups()}
	}
	return metrics.Guards{}
}

func (w *writing) status() report.Status {
	s := w.current.Load()
	checkpoint := s.snapshot().Checkpoint
	status := report.NewStatus(s.job.Name, s.collection(), checkpoint)
	status.Purge = purge.NewOutlook(checkpoint, s.job.Pace.Windows, time.Now())
	return status
}
