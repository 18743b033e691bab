package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// subject is the arguments [KIND [NAME]].
type subject struct {
	kind api.Kind
	name string
}

func (s *subject) parse(args []string) (err error) {
	if len(args) > 0 {
		s.kind, err = parseKind(args[0])
	}
	if len(args) > 1 {
		if s.name = args[1]; s.name == "" {
			return usageError("NAME is empty")
		}
	}
	return err
}

type getRun struct {
	subject
	output   format
	labels   []string
	selector labels.Selector
	watch    bool
}

func getCommand() *cobra.Command {
	var g getRun
	cmd := &cobra.Command{
		Use:   "get KIND [NAME]",
		Short: "List resources, or show one",
		Example: `  metalbus get instances
  metalbus get instances -l tier=web
  metalbus get instances -l 'tier in (web,db),!canary' --watch
  metalbus get instance web-1 -o yaml
  metalbus get hosts --context .metalbus/operator.json`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: kindThenNames(1),
	}
	g.output.addFlag(cmd)
	cmd.Flags().StringArrayVarP(&g.labels, "selector", "l", nil, "list only what matches this `SELECTOR` of labels, such as tier=web,zone!=a")
	cmd.Flags().BoolVarP(&g.watch, "watch", "w", false, "go on with each change until interrupted; with -o json, one resource a line")
	return clientCommand(cmd, g.parse, g.run)
}

func (g *getRun) parse(args []string) (err error) {
	if len(args) > 1 && len(g.labels) > 0 {
		return errors.New("give NAME or --selector, not both")
	}
	if g.selector, err = labels.Parse(strings.Join(g.labels, ",")); err != nil {
		return fmt.Errorf("--selector: write it like tier=web,zone!=a: %w", err)
	}
	return g.subject.parse(args)
}

func (g *getRun) selects(o api.Object) bool {
	meta := o.Head().Metadata
	return (g.name == "" || g.name == meta.Name) && g.selector.Matches(labels.Set(meta.Labels))
}

// list sends the server the selector's KEY=VALUE terms, the only kind that it
// understands, and applies the rest here.
func (g *getRun) list(ctx context.Context, c *client.Client, allTenants bool) ([]client.Resource, string, error) {
	options := client.ListOptions{Labels: map[string]string{}, AllTenants: allTenants}
	requirements, _ := g.selector.Requirements()
	for _, r := range requirements {
		if value, exact := g.selector.RequiresExactMatch(r.Key()); exact {
			options.Labels[r.Key()] = value
		}
	}
	items, cursor, err := c.List(ctx, g.kind, options)
	return slices.DeleteFunc(items, func(item client.Resource) bool { return !g.selects(item.Object) }), cursor, err
}

func (g *getRun) run(ctx context.Context, s *session) error {
	if g.watch {
		return g.follow(ctx, s)
	}
	if g.name != "" {
		_, item, err := s.get(ctx, g.kind, g.name)
		if err != nil {
			return err
		}
		if g.output != "" {
			return g.output.write(s.out, item.JSON)
		}
		return writeTable(s.out, "", resourceRows([]client.Resource{item}, s.spansTenants(g.kind)))
	}
	items, _, err := g.list(ctx, s.scope(g.kind), s.spansTenants(g.kind))
	switch {
	case err != nil:
		return err
	case g.output != "":
		all := make([]json.RawMessage, len(items))
		for i, item := range items {
			all[i] = item.JSON
		}
		return g.output.write(s.out, all)
	case len(items) == 0:
		g.sayNone(s)
		return nil
	}
	return writeTable(s.out, "", resourceRows(items, s.spansTenants(g.kind)))
}

func (g *getRun) sayNone(s *session) {
	if g.selector.Empty() {
		fmt.Fprintf(s.err, "There are no %s.\n", g.kind.Plural())
	} else {
		fmt.Fprintf(s.err, "No %s match %s.\n", g.kind.Plural(), g.selector)
	}
}

func resourceRows(items []client.Resource, withTenant bool) [][]string {
	var rows [][]string
	for _, item := range items {
		meta := item.Object.Head().Metadata
		var cells []column
		if withTenant {
			cells = append(cells, column{"Tenant", meta.Tenant})
		}
		cells = append(cells, column{"Name", meta.Name}, column{"Phase", string(item.Object.Common().Phase)})
		cells = append(append(cells, columns(item.Object)...), column{"Age", age(meta.CreatedAt)})
		var titles, values []string
		for _, cell := range cells {
			titles, values = append(titles, strings.ToUpper(cell.Title)), append(values, cell.Value)
		}
		if rows == nil {
			rows = append(rows, titles)
		}
		rows = append(rows, values)
	}
	return rows
}
