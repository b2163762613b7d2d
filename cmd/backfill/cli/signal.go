package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

type signalError struct {
	signal syscall.Signal
}

func (e signalError) Error() string {
	if e.signal == syscall.SIGINT {
		return "stopped by SIGINT"
	}
	return "stopped by SIGTERM"
}

func (e signalError) exitCode() int { return exitSignaled + int(e.signal) }

// watchSignals returns a context that the first signal ends. The second ends the process, which
// is as safe as any kill.
func watchSignals(log *slog.Logger) context.Context {
	ctx, stop := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		first := signalError{(<-signals).(syscall.Signal)}
		go func() { os.Exit(signalError{(<-signals).(syscall.Signal)}.exitCode()) }()
		log.Info("stopping once any writes in flight are saved; signal again to exit at once")
		stop(first)
	}()
	return ctx
}

// watchHangUps keeps one SIGHUP that nobody is waiting for yet.
func watchHangUps() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	return signals
}
