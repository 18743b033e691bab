package cli

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/pkg/api"
)

type deleteRun struct {
	batch
	files     []string
	documents []manifest.Document
	kind      api.Kind
	names     []string
	force     bool
}

func deleteCommand() *cobra.Command {
	var d deleteRun
	cmd := &cobra.Command{
		Use:   "delete KIND NAME... | -f FILE|FOLDER|-",
		Short: "Delete resources; an instance's host is wiped",
		Example: `  metalbus delete instance web-1 --wait
  metalbus delete -f examples/two-tier --wait
  metalbus delete instance web-1 --force --tenant demo --context .metalbus/operator.json`,
		ValidArgsFunction: kindThenNames(math.MaxInt),
	}
	addFileFlag(cmd, &d.files)
	d.addFlags(cmd, "every resource is gone")
	cmd.Flags().BoolVar(&d.force, "force", false, "for the operator: end a stuck deletion, and quarantine what cannot be confirmed")
	return clientCommand(cmd, func(args []string) (err error) {
		switch {
		case len(d.files) > 0 && len(args) == 0:
			d.documents, err = manifest.Load(d.files, cmd.InOrStdin())
		case len(d.files) == 0 && len(args) >= 2:
			d.names = args[1:]
			d.kind, err = parseKind(args[0])
		default:
			err = errors.New("give either KIND NAME... or -f FILE")
		}
		return err
	}, d.run)
}

func (d *deleteRun) run(ctx context.Context, s *session) error {
	targets, err := s.place(d.documents)
	if err != nil {
		return err
	}
	for _, name := range d.names {
		t, err := s.find(ctx, d.kind, name)
		if err != nil {
			return err
		}
		targets = append(targets, t)
	}
	_, err = d.batch.run(ctx, s.out, len(targets), func(ctx context.Context, i int) (accepted, error) {
		t := targets[i]
		outcome, err := t.client.Delete(ctx, t.kind, t.name, events.DeletionRequest{Metadata: events.Preconditions{UID: t.uid}, Force: d.force})
		return accepted{target: t, outcome: outcome}, err
	})
	return err
}
