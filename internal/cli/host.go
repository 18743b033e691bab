package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func hostCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "host", Short: "Take hosts out of use and back, as the operator"}
	cmd.AddCommand(
		hostAction("cordon", "Keep new instances off a host; one that runs there stays", "cordoned", setCordoned(true)),
		hostAction("uncordon", "Let new instances use a host again", "uncordoned", setCordoned(false)),
		hostAction("recover", "Wipe a quarantined host and make it available", "is being recovered", raiseRecoverTrigger),
		hostAction("resume", "Act on the record of a host that a restore left disputed", "is being resumed", raiseResumeTrigger),
	)
	return cmd
}

func hostAction(verb, short, result string, change func(*api.Host) (map[string]any, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " NAME...", Short: short, Args: cobra.MinimumNArgs(1), ValidArgsFunction: namesOf(math.MaxInt, hostKind),
		Example: "  metalbus host " + verb + " host-1 --context .metalbus/operator.json",
	}
	var names []string
	return clientCommand(cmd, func(args []string) error { names = args; return nil }, func(ctx context.Context, s *session) error {
		var problems []error
		for _, name := range names {
			if !s.operator() {
				return refusal(hostKind, name, events.CodeForbidden, "hosts are the operator's: use its context, such as --context %s/operator.json", defaultDir)
			}
			done, err := edit(ctx, s.target(s.scope(hostKind), hostKind, name, ""), change)
			if problems = append(problems, err); err == nil {
				fmt.Fprintln(s.out, done.label, result)
			}
		}
		return errors.Join(problems...)
	})
}

func setCordoned(cordoned bool) func(*api.Host) (map[string]any, error) {
	return func(*api.Host) (map[string]any, error) { return map[string]any{"cordoned": cordoned}, nil }
}

func raiseResumeTrigger(host *api.Host) (map[string]any, error) {
	if !resource.Disputed(host) {
		return nil, refusal(hostKind, host.Metadata.Name, events.CodeInvalid, "it is not disputed, so there is nothing to resume")
	}
	return map[string]any{"resumeTrigger": max(host.Spec.ResumeTrigger, host.Status.ResumeTrigger) + 1}, nil
}

func raiseRecoverTrigger(host *api.Host) (map[string]any, error) {
	if resource.Disputed(host) {
		return nil, refusal(hostKind, host.Metadata.Name, events.CodeInvalid, "it is disputed since a restore: `metalbus host resume` comes first")
	}
	if host.Status.Quarantine == nil {
		return nil, refusal(hostKind, host.Metadata.Name, events.CodeInvalid, "it is %s, not quarantined, so there is nothing to recover", host.Status.Phase)
	}
	return map[string]any{"recoverTrigger": max(host.Spec.RecoverTrigger, host.Status.RecoverTrigger) + 1}, nil
}
