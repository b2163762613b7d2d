package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"example.com/backfill/internal/console"
	"example.com/backfill/internal/metrics"
	"example.com/backfill/internal/preflight"
	"example.com/backfill/internal/report"
	"example.com/backfill/lag"
	"example.com/backfill/pipeline"
)

// writeFlags belong to every command that writes documents.
type writeFlags struct {
	yes         bool
	maxDocs     int64
	runTime     time.Duration
	metricsAddr string
}

var writeFlagNames = []string{"yes", "max-docs", "run-time", "metrics-addr"}

func (f *writeFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before writing")
	flags.Int64Var(&f.maxDocs, "max-docs", 0, "stop after changing exactly `N` more documents")
	flags.DurationVar(&f.runTime, "run-time", 0, "stop after the time `D`, such as 90s or 4h")
	flags.StringVar(&f.metricsAddr, "metrics-addr", "", "serve /metrics on `HOST:PORT`")
	command.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("max-docs") && f.maxDocs < 1 {
			return fmt.Errorf("--max-docs is %d, and must be at least 1", f.maxDocs)
		}
		if flags.Changed("run-time") && f.runTime <= 0 {
			return fmt.Errorf("--run-time is %s, and must be more than 0", f.runTime)
		}
		if flags.Changed("metrics-addr") && !isHostAndPort(f.metricsAddr) {
			return fmt.Errorf("--metrics-addr is %q, and must be a host and a port, such as localhost:9464", f.metricsAddr)
		}
		return nil
	}
}

func isHostAndPort(addr string) bool {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

// operation is what tells one writing command from another.
type operation struct {
	check func(*connected, context.Context, *lag.Monitor) checked
	// describe says what is about to happen, or why it may not.
	describe func(*connected, checked) (string, error)
	run      func(context.Context, *pipeline.Runner, checked) error
}

// write carries an operation from its job file to its summary.
func (p *program) write(ctx context.Context, path string, flags writeFlags, op operation) error {
	summary := report.Summary{Status: report.Status{State: report.StateRefused, Holds: []pipeline.Hold{}}}
	err := p.withGuardedJob(ctx, path, func(c *connected) error {
		summary.Job, summary.Collection = c.job.Name, c.collection()
		return c.write(ctx, flags, op, &summary)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil && summary.Rejected > 0 {
		err = leftOutError{fmt.Errorf("%s set aside; `backfill rejects` says why, and running again retries them",
			report.Counted(summary.Rejected, "document"))}
	}
	if code := exitCode(err); code == exitLimit || code > exitSignaled {
		err = fmt.Errorf("%w; run the same command again to continue", err)
	}
	failure := p.failure(err)
	summary.Type, summary.ExitCode, summary.Error = "summary", failure.ExitCode, failure.Error
	summary.Problems, summary.Checks = failure.Problems, failure.Checks
	p.print(summary)
	return err
}

func (c *connected) write(ctx context.Context, flags writeFlags, op operation, summary *report.Summary) error {
	monitor := c.newMonitor()
	defer monitor.Close()
	found := op.check(c, ctx, monitor)
	if err := found.results.Err(); err != nil {
		return err
	}
	what, err := op.describe(c, found)
	if err != nil {
		return err
	}
	for _, warning := range found.results.At(preflight.Warn) {
		c.log.Warn(warning.Message, "check", warning.Check)
	}

	var runner *pipeline.Runner
	measures := metrics.NewRun(c.job.Name, func() pipeline.Snapshot { return runner.Snapshot() }, monitor.Readings)
	config := c.runnerConfig(monitor)
	config.MaxDocs, config.OnWrite = flags.maxDocs, measures.ObserveWrite
	runner = pipeline.NewRunner(config)
	c.runner.Store(runner)
	stopServing, err := c.serve(flags.metricsAddr, measures)
	if err != nil {
		return err
	}
	defer stopServing()
	if err := c.confirm(ctx, flags.yes, what); err != nil {
		return err
	}

	began := time.Now()
	if flags.runTime > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, flags.runTime, errRunTime)
		defer cancel()
	}
	status := func() report.Status {
		return report.NewStatus(c.job.Name, c.collection(), runner.Snapshot().Checkpoint)
	}
	stopWatching := c.watch(ctx, monitor, status)
	err = op.run(ctx, runner, found)
	stopWatching()

	if last := runner.Snapshot(); last.Leased {
		*summary = report.Summary{Status: status(), Seconds: time.Since(began).Seconds(),
			Written: last.Written, Retries: last.Retries, StillWriting: last.StillWriting, Indexes: c.indexes}
	}
	return err
}

// watch polls the guards and shows progress. The guards outlast ctx, for the writes in flight.
func (c *connected) watch(ctx context.Context, monitor *lag.Monitor, status func() report.Status) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var polling sync.WaitGroup
	polling.Go(func() { monitor.Run(ctx) })
	stopBar := c.console.ShowProgress(status)
	stopLines := func() {}
	if c.json {
		stopLines = console.Every(console.LineEvery, func() { c.printJSON(status()) })
	}
	return func() {
		stopLines()
		stopBar()
		cancel()
		polling.Wait()
	}
}

func (c *connected) serve(addr string, measures *metrics.Run) (stop func(), err error) {
	if addr == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, refusedError{fmt.Errorf("cannot serve on --metrics-addr: %w; choose another address", err)}
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", measures.Handler())
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			c.log.Error("metrics are no longer served", "error", err)
		}
	}()
	c.log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return func() { _ = server.Close() }, nil
}
