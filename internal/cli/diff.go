package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/client"
)

func diffCommand() *cobra.Command {
	var d desired
	cmd := &cobra.Command{
		Use:   "diff -f FILE|FOLDER|-",
		Short: "Show what apply would change",
		Long: `Show what apply would change, as a unified diff of YAML, and change nothing. The
server fills in its defaults first, and a digest stands for user data and secrets.
The exit code is 0 if nothing would change, 1 if something would, and higher after an error.`,
		Example: "  metalbus diff -f examples/two-tier\n  metalbus diff -R -f shop --prune -l app=shop",
		Args:    cobra.NoArgs,
	}
	d.addFlags(cmd, "show as deleted")
	differs := false
	clientCommand(cmd, func([]string) error { return d.read(cmd.InOrStdin()) }, func(ctx context.Context, s *session) (err error) {
		differs, err = diff(ctx, s, &d)
		return err
	})
	compare := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch err := compare(cmd, args); {
		case err != nil:
			return &exitError{code: max(exitCode(err), exitUsage), err: err}
		case differs:
			return &exitError{code: exitOther}
		}
		return nil
	}
	return cmd
}

func diff(ctx context.Context, s *session, d *desired) (differs bool, _ error) {
	documents, targets, extra, err := d.plan(ctx, s)
	if err != nil {
		return false, err
	}
	var problems []error
	for i, t := range targets {
		outcome, after, err := t.client.Preview(ctx, t.kind, t.name, documents[i].JSON)
		if _, rejected := errors.AsType[*client.RejectedError](err); rejected {
			problems = append(problems, placed(documents[i], err))
			continue
		}
		var before client.Resource
		if err == nil && outcome.Result == events.ResultUpdated {
			before, err = t.client.Get(ctx, t.kind, t.name)
		}
		if err == nil && outcome.Result != events.ResultUnchanged {
			differs, err = true, writeDiff(s.out, t.label, before.JSON, after)
		}
		if err != nil {
			return differs, err
		}
		(&batch{warnings: func() io.Writer { return s.err }}).warn(accepted{target: t, outcome: outcome})
	}
	for _, f := range extra {
		differs, problems = true, append(problems, writeDiff(s.out, f.label, f.JSON, nil))
	}
	return differs, errors.Join(problems...)
}

// writeDiff takes nil for a resource that does not exist.
func writeDiff(w io.Writer, label string, before, after json.RawMessage) error {
	var sides [2][]string
	for i, resource := range []json.RawMessage{before, after} {
		if resource == nil {
			continue
		}
		var text strings.Builder
		if err := formatYAML.write(&text, desiredState(resource, "uid", "generation")); err != nil {
			return err
		}
		sides[i] = slices.Collect(strings.Lines(printableBut("\n", text.String())))
	}
	name := strings.ReplaceAll(label, " ", "/")
	return difflib.WriteUnifiedDiff(w, difflib.UnifiedDiff{A: sides[0], B: sides[1], FromFile: "live/" + name, ToFile: "applied/" + name, Context: 3})
}
