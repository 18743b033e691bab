package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/client"
)

type labelRun struct {
	selection
	// changes has nil for a label to remove.
	changes   map[string]*string
	overwrite bool
}

func labelCommand() *cobra.Command {
	l := labelRun{changes: map[string]*string{}}
	cmd := &cobra.Command{
		Use:   "label (KIND NAME... | KIND/NAME... | KIND -l SELECTOR) KEY=VALUE|KEY-...",
		Short: "Set and remove labels",
		Long:  "Set a label with KEY=VALUE, and remove one with KEY-. Other labels stay as they are.",
		Example: `  metalbus label instance web-1 tier=web canary-
  metalbus label instances -l tier=web tier=front --overwrite`,
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: kindThenNames(math.MaxInt),
	}
	l.addFlag(cmd, "label all that matches")
	cmd.Flags().BoolVar(&l.overwrite, "overwrite", false, "change a label that already has another value")
	return clientCommand(cmd, l.parse, func(ctx context.Context, s *session) error {
		all, err := l.readOwn(ctx, s)
		if err != nil {
			return err
		}
		if len(all) == 0 {
			fmt.Fprintln(s.err, l.none())
		}
		_, err = (&batch{warnings: cmd.ErrOrStderr}).run(ctx, s.out, len(all), func(ctx context.Context, i int) (accepted, error) {
			return update(ctx, all[i].target, func(item client.Resource) (jsonObject, error) { return l.relabel(s.found(item)) })
		})
		return err
	})
}

func (l *labelRun) parse(args []string) error {
	var resources []string
	for _, arg := range args {
		key, value, sets := strings.Cut(arg, "=")
		change := &value
		if !sets {
			var removes bool
			if key, removes = strings.CutSuffix(arg, "-"); !removes {
				resources = append(resources, arg)
				continue
			}
			change = nil
		}
		if _, twice := l.changes[key]; twice {
			return fmt.Errorf("the label %.63q is given twice", key)
		}
		l.changes[key] = change
	}
	if len(l.changes) == 0 {
		return errors.New("give KEY=VALUE to set a label, or KEY- to remove one")
	}
	return l.parseNarrowed(resources)
}

func (l *labelRun) relabel(f found) (jsonObject, error) {
	if !l.selects(f.Object) {
		return nil, refusal(f.kind, f.name, events.CodeConflict, "it no longer matches %s", l.Selector)
	}
	changed := decodeObject(f.JSON)
	labels := child(child(changed, "metadata"), "labels")
	for _, key := range slices.Sorted(maps.Keys(l.changes)) {
		switch was, had := labels[key]; {
		case kinds.Of(f.kind).DiscoveredLabels && strings.HasPrefix(key, resource.FactPrefix):
			return nil, refusal(f.kind, f.name, events.CodeForbidden, "labels under %s hold discovered facts, and cannot be changed", resource.FactPrefix)
		case l.changes[key] == nil:
			delete(labels, key)
		case had && was != *l.changes[key] && !l.overwrite:
			return nil, refusal(f.kind, f.name, events.CodeConflict, "the label %s is already %s: add --overwrite to change it", key, was)
		default:
			labels[key] = *l.changes[key]
		}
	}
	return changed, nil
}
