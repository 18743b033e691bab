package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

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
	output format
	labels map[string]string
}

func getCommand() *cobra.Command {
	var g getRun
	cmd := &cobra.Command{
		Use:   "get KIND [NAME]",
		Short: "List resources, or show one",
		Example: `  metalbus get instances
  metalbus get instances -l tier=web
  metalbus get instance web-1 -o yaml
  metalbus get hosts --context .metalbus/operator.json`,
		Args: cobra.RangeArgs(1, 2),
	}
	g.output.addFlag(cmd)
	cmd.Flags().StringToStringVarP(&g.labels, "selector", "l", nil, "list only what has these labels, as `KEY=VALUE,...`")
	return clientCommand(cmd, g.parse, g.run)
}

func (g *getRun) run(ctx context.Context, s *session) error {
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
	items, _, err := s.scope(g.kind).List(ctx, g.kind, client.ListOptions{Labels: g.labels, AllTenants: s.spansTenants(g.kind)})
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
		fmt.Fprintf(s.err, "There are no %s.\n", plural(g.kind))
		return nil
	}
	return writeTable(s.out, "", resourceRows(items, s.spansTenants(g.kind)))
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
			titles, values = append(titles, strings.ToUpper(cell.title)), append(values, cell.value)
		}
		if rows == nil {
			rows = append(rows, titles)
		}
		rows = append(rows, values)
	}
	return rows
}
