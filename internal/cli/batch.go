package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/client"
)

const defaultWait = 30 * time.Minute

// errNothingToDo is what a batch's send gives for a request that turns out to be needless.
var errNothingToDo = errors.New("nothing to do")

// batch sends a command's requests, and waits for their goals if asked to.
type batch struct {
	wait    bool
	timeout time.Duration
	// remark is printed after each result, such as " (dry run)".
	remark string
	// warnings gives the command's stderr.
	warnings func() io.Writer
}

func (b *batch) addFlags(cmd *cobra.Command, goal string) {
	b.warnings = cmd.ErrOrStderr
	cmd.Flags().BoolVar(&b.wait, "wait", false, "show each step until "+goal)
	cmd.Flags().DurationVar(&b.timeout, "timeout", 0, "give up after this long (default 30s for each request, and 30m for --wait)")
}

// accepted is a request that the server has taken, with the resource that it was for.
type accepted struct {
	target
	outcome events.Outcome
	// power is true if only an instance's power was asked for, and inspection if a host's inspection was.
	power, inspection bool
}

func (a accepted) goal() client.Goal {
	goal := client.GoalOf(a.outcome)
	goal.Power, goal.Inspection = a.power, a.inspection
	return goal
}

func (b *batch) warn(a accepted) {
	for _, warning := range a.outcome.Warnings {
		if b.warnings != nil {
			fmt.Fprintf(b.warnings(), "warning: %s: %s\n", a.label, printable(warning.Error()))
		}
	}
}

// run calls send with each index below count. A rejection does not stop the
// others, but nothing is waited for after one.
func (b *batch) run(ctx context.Context, report io.Writer, count int, send func(context.Context, int) (accepted, error)) ([]accepted, error) {
	if b.timeout < 0 {
		return nil, usageError("--timeout cannot be negative")
	}
	start := time.Now()
	if b.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, b.timeout)
		defer cancel()
	}
	var (
		done     []accepted
		problems []error
	)
	for i := range count {
		a, err := send(ctx, i)
		if errors.Is(err, errNothingToDo) {
			continue
		}
		if err == nil {
			done = append(done, a)
			fmt.Fprintf(report, "%s %s%s\n", a.label, a.outcome.Result, b.remark)
			b.warn(a)
			continue
		}
		problems = append(problems, err)
		if rejected := (*client.RejectedError)(nil); !errors.As(err, &rejected) && i < count-1 {
			problems = append(problems, fmt.Errorf("the %d after it %s not sent", count-1-i, english.PluralWord(count-1-i, "was", "were")))
			break
		}
	}
	if len(problems) > 0 || !b.wait {
		return done, errors.Join(problems...)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(b.timeout, defaultWait))
	defer cancel()
	return done, awaitGoals(ctx, report, start, done)
}
