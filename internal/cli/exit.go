package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/pkg/client"
)

const (
	exitOther       = 1
	exitUsage       = 2
	exitRejected    = 3
	exitFailed      = 4
	exitTimeout     = 5
	exitUnreachable = 6
	exitInterrupted = 130
)

const exitCodesHelp = `Exit codes:
  0    success
  1    any other error
  2    wrong usage, or a manifest or context file that cannot be read
  3    rejected, or not found
  4    the resource failed
  5    timed out; a request that was stored still takes effect
  6    NATS or the api service cannot be reached
  130  interrupted`

// exitError ends the command with code. Without err nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

func usageError(format string, args ...any) error {
	return &exitError{code: exitUsage, err: fmt.Errorf(format, args...)}
}

func exitCode(err error) int {
	var (
		exit     *exitError
		rejected *client.RejectedError
		failed   *client.FailedError
	)
	switch {
	case errors.As(err, &exit):
		return exit.code
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.As(err, &rejected):
		return exitRejected
	case errors.As(err, &failed):
		return exitFailed
	case errors.Is(err, client.ErrUnreachable):
		return exitUnreachable
	case errors.Is(err, context.DeadlineExceeded):
		return exitTimeout
	}
	return exitOther
}
