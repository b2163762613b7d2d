package cli

import (
	"errors"

	"example.com/backfill/internal/jobfile"
	"example.com/backfill/internal/preflight"
	"example.com/backfill/internal/report"
	"example.com/backfill/pipeline"
)

const (
	exitOK       = 0
	exitFailed   = 1
	exitUsage    = 2
	exitLeftOut  = 3
	exitLimit    = 4
	exitRefused  = 10
	exitHeld     = 11
	exitSignaled = 128
)

type (
	// usageError is a bad command line.
	usageError struct{ error }
	// refusedError is any failure that came before the first write.
	refusedError struct{ error }
	// leftOutError is a command that reached its end with documents that are not right.
	leftOutError struct{ error }
)

func (e refusedError) Unwrap() error { return e.error }

var errRunTime = errors.New("reached --run-time")

func exitCode(err error) int {
	var signaled signalError
	switch {
	case err == nil:
		return exitOK
	case errors.As(err, &signaled):
		return signaled.exitCode()
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.As(err, new(leftOutError)):
		return exitLeftOut
	case errors.Is(err, pipeline.ErrMaxDocs), errors.Is(err, errRunTime):
		return exitLimit
	case errors.Is(err, pipeline.ErrHeld):
		return exitHeld
	case errors.As(err, new(refusedError)), errors.As(err, new(*pipeline.RefusedError)), errors.As(err, new(*preflight.Error)):
		return exitRefused
	}
	return exitFailed
}

func (p *program) failure(err error) report.Failure {
	failure := report.Failure{Type: "error", ExitCode: exitCode(err)}
	if err == nil {
		return failure
	}
	failure.Error = p.redact(err.Error())
	if invalid, ok := errors.AsType[*jobfile.Error](err); ok {
		failure.Problems = invalid.Problems
	}
	if failed, ok := errors.AsType[*preflight.Error](err); ok {
		failure.Checks = failed.Failures
	}
	return failure
}
