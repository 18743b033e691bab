package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/pkg/client"
)

type applyRun struct {
	batch
	desired
	dryRun, yes bool
	output      format
	options     []client.Option
}

func applyCommand() *cobra.Command {
	var a applyRun
	cmd := &cobra.Command{
		Use:   "apply -f FILE|FOLDER|-",
		Short: "Create or update the resources in manifests",
		Long: `Create or update the resources in manifests. Their order does not matter.

Nothing is sent if any document cannot be read. A rejected document fails the
command, and the others are still applied.

--prune also deletes what matches --selector and is in no manifest, except what
Metalbus made itself. It lists those resources and asks before it changes anything.
Nothing is pruned if a document is rejected.`,
		Example: `  metalbus apply -f examples/instance.yaml --wait
  metalbus apply -f examples/two-tier --dry-run
  metalbus apply -R -f shop --prune -l app=shop
  metalbus get instance web-1 -o yaml | metalbus apply -f -`,
		Args: cobra.NoArgs,
	}
	a.desired.addFlags(cmd, "delete")
	a.batch.addFlags(cmd, "every resource is ready, and fail if one does")
	a.output.addFlag(cmd)
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "have the server check each resource, and change nothing")
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "prune without asking")
	return clientCommand(cmd, func([]string) error { return a.read(cmd.InOrStdin()) }, a.run)
}

// imagesFirst keeps the order of documents from mattering: an instance copies its Image as it is accepted.
func imagesFirst(documents []manifest.Document) (sorted []manifest.Document) {
	var others []manifest.Document
	for _, d := range documents {
		if d.Kind == imageKind {
			sorted = append(sorted, d)
		} else {
			others = append(others, d)
		}
	}
	return append(sorted, others...)
}

func (a *applyRun) run(ctx context.Context, s *session) error {
	documents, targets, extra, err := a.plan(ctx, s)
	if err == nil && len(extra) > 0 {
		err = a.announce(ctx, s, extra)
	}
	if err != nil {
		return err
	}
	if a.dryRun {
		a.wait, a.remark, extra = false, " (dry run)", nil
	}
	report := s.out
	if a.output != "" {
		report = s.err
	}
	allApplied := true
	done, err := a.batch.run(ctx, report, len(targets)+len(extra), func(ctx context.Context, i int) (accepted, error) {
		if i < len(targets) {
			result, err := a.send(ctx, targets[i], documents[i])
			allApplied = allApplied && err == nil
			return result, err
		}
		// The document that was rejected may have been meant to take this one's place.
		if !allApplied {
			return accepted{}, errors.New("nothing is pruned, since a document was rejected")
		}
		// It is deleted only as it was when the list was shown.
		f := extra[i-len(targets)]
		return deletion{target: f.target, generation: f.meta().Generation, pickedBy: &a.selector}.send(ctx, false)
	})
	if err != nil || a.output == "" {
		return err
	}
	return a.print(ctx, s, done[:len(targets)])
}

// announce lists what is to be pruned, and asks.
func (a *applyRun) announce(ctx context.Context, s *session, extra []found) error {
	fmt.Fprintf(s.err, "These match %s and are in no manifest, so --prune deletes them:\n", a.Selector)
	for _, f := range extra {
		fmt.Fprintln(s.err, " ", loss(f))
	}
	if a.dryRun || a.yes {
		return nil
	}
	return confirm(ctx, s.streams, slices.Contains(a.files, manifest.Stdin))
}

func (a *applyRun) send(ctx context.Context, t target, d manifest.Document) (result accepted, err error) {
	if result.target = t; a.dryRun {
		result.outcome, err = t.client.Check(ctx, t.kind, t.name, d.JSON)
	} else {
		result.outcome, err = t.client.ApplyJSON(ctx, t.kind, t.name, d.JSON, a.options...)
	}
	return result, placed(d, err)
}

// placed says where the document is, if its rejection cannot name the resource.
func placed(d manifest.Document, err error) error {
	if rejected, is := errors.AsType[*client.RejectedError](err); is && rejected.Name == "" {
		return fmt.Errorf("%s: %w", d.Place, err)
	}
	return err
}

// print gives the resources as they are now, or a dry run's outcomes.
func (a *applyRun) print(ctx context.Context, s *session, done []accepted) error {
	results := make([]any, len(done))
	for i, request := range done {
		if results[i] = request.outcome; a.dryRun {
			continue
		}
		item, err := request.client.Get(ctx, request.kind, request.name)
		if err != nil {
			return err
		}
		results[i] = item.JSON
	}
	if len(results) == 1 {
		return a.output.write(s.out, results[0])
	}
	return a.output.write(s.out, results)
}
