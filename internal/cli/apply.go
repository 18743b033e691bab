package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/pkg/client"
)

type applyRun struct {
	batch
	files     []string
	documents []manifest.Document
	dryRun    bool
	output    format
	options   []client.Option
}

func addFileFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVarP(files, "filename", "f", nil, "a YAML or JSON `FILE`, a folder of them, or - for stdin; may be repeated")
}

func applyCommand() *cobra.Command {
	var a applyRun
	cmd := &cobra.Command{
		Use:   "apply -f FILE|FOLDER|-",
		Short: "Create or update the resources in manifests",
		Long: `Create or update the resources in manifests. Their order does not matter.

Nothing is sent if any document cannot be read. A rejected document fails the
command, and the others are still applied.`,
		Example: `  metalbus apply -f examples/instance.yaml --wait
  metalbus apply -f examples/two-tier --dry-run
  metalbus get instance web-1 -o yaml | metalbus apply -f -`,
		Args: cobra.NoArgs,
	}
	addFileFlag(cmd, &a.files)
	a.addFlags(cmd, "every resource is ready, and fail if one does")
	a.output.addFlag(cmd)
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "have the server check each resource, and change nothing")
	return clientCommand(cmd, func([]string) (err error) {
		if len(a.files) == 0 {
			return errors.New("name a manifest with -f FILE, or use -f - for stdin")
		}
		a.documents, err = manifest.Load(a.files, cmd.InOrStdin())
		a.documents = imagesFirst(a.documents)
		return err
	}, a.run)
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
	targets, err := s.place(a.documents)
	if err != nil {
		return err
	}
	if a.dryRun {
		a.wait, a.remark = false, " (dry run)"
	}
	report := s.out
	if a.output != "" {
		report = s.err
	}
	done, err := a.batch.run(ctx, report, len(targets), func(ctx context.Context, i int) (result accepted, err error) {
		t, data := targets[i], a.documents[i].JSON
		if result.target = t; a.dryRun {
			result.outcome, err = t.client.Check(ctx, t.kind, t.name, data)
		} else {
			result.outcome, err = t.client.ApplyJSON(ctx, t.kind, t.name, data, a.options...)
		}
		if rejected := (*client.RejectedError)(nil); errors.As(err, &rejected) && rejected.Name == "" {
			err = fmt.Errorf("%s: %w", a.documents[i].Place, err)
		}
		return result, err
	})
	if err != nil || a.output == "" {
		return err
	}
	return a.print(ctx, s, done)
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
