package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/action"
)

func hostCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "host", Short: "Take hosts out of use and back, as the operator"}
	for _, a := range action.Of(hostKind) {
		cmd.AddCommand(hostAction(a))
	}
	cmd.AddCommand(hostImportCommand(), hostAdoptCommand(), hostMaintainCommand(), hostRestoreCommand())
	return cmd
}

func hostAction(a action.Action) *cobra.Command {
	cmd := &cobra.Command{
		Use: a.Verb + " NAME...", Short: a.Summary, Args: cobra.MinimumNArgs(1), ValidArgsFunction: namesOf(math.MaxInt, hostKind),
		Example: "  metalbus host " + a.Verb + " host-1 --context .metalbus/operator.json",
	}
	var (
		names []string
		wait  batch
	)
	if goal := map[string]string{"inspect": "the host is inspected", "retire": "the host is retired"}[a.Verb]; goal != "" {
		wait.addFlags(cmd, goal)
	}
	parse := func(args []string) (err error) {
		names, err = parseNames(hostKind, args)
		return err
	}
	return clientCommand(cmd, parse, func(ctx context.Context, s *session) error {
		var (
			problems []error
			asked    []accepted
			start    = time.Now()
		)
		for _, name := range names {
			if !s.operator() {
				return refusal(hostKind, name, events.CodeForbidden, "hosts are the operator's: use its context, such as --context %s/operator.json", defaultDir)
			}
			done, err := edit(ctx, s.target(s.scope(hostKind), hostKind, name, ""), a.Fields)
			if problems = append(problems, err); err == nil {
				fmt.Fprintln(s.out, done.label, a.Result)
				done.inspection = a.Verb == "inspect"
				asked = append(asked, done)
			}
		}
		if err := errors.Join(problems...); err != nil || !wait.wait {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(wait.timeout, defaultWait))
		defer cancel()
		return awaitGoals(ctx, s.out, start, asked)
	})
}
