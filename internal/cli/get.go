package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type getRun struct {
	selection
	output                       listFormat
	watch, showLabels, noHeaders bool
}

func getCommand() *cobra.Command {
	var g getRun
	cmd := &cobra.Command{
		Use:   "get KIND[,KIND...] [NAME...] | KIND/NAME... | all",
		Short: "List resources, or show some",
		Example: `  metalbus get instances -o wide
  metalbus get all -l app=shop
  metalbus get instances -l 'tier in (web,db),!canary' --watch
  metalbus get instance/web-1 -o jsonpath='{.status.primaryAddress}'
  metalbus get hosts --context .metalbus/operator.json`,
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: kindThenNames(math.MaxInt),
	}
	g.output.addFlag(cmd)
	g.addFlag(cmd, "list only what matches")
	cmd.Flags().BoolVarP(&g.watch, "watch", "w", false, "go on with each change until interrupted; with -o json, one resource a line")
	cmd.Flags().BoolVar(&g.showLabels, "show-labels", false, "add a column of labels")
	cmd.Flags().BoolVar(&g.noHeaders, "no-headers", false, "leave out the titles of the columns")
	return clientCommand(cmd, g.parse, g.run)
}

func (g *getRun) parse(args []string) error {
	err := g.selection.parse(args)
	if err == nil && g.watch && (len(g.kinds) > 1 || len(g.named) > 1) {
		return errors.New("--watch follows one kind, or one resource; `metalbus events --follow` follows all")
	}
	return err
}

func (g *getRun) run(ctx context.Context, s *session) error {
	if g.watch {
		return g.follow(ctx, s)
	}
	all, err := g.read(ctx, s)
	switch {
	case err != nil && len(all) == 0:
		return err
	case g.output.isTable():
		return errors.Join(g.writeTables(s, all), err)
	case len(g.named) == 1:
		return g.output.writeOne(s.out, all[0].Resource)
	}
	return errors.Join(g.output.writeList(s.out, all), err)
}

// writeTables writes one table for each kind.
func (g *getRun) writeTables(s *session, all []found) error {
	if len(all) == 0 {
		fmt.Fprintln(s.err, g.none())
	}
	gap := ""
	for _, kind := range g.kinds {
		var rows [][]string
		for _, f := range all {
			if f.kind != kind {
				continue
			}
			titles, values := split(g.row(f.Resource, s.spansTenants(kind)))
			if rows == nil && !g.noHeaders {
				rows = append(rows, titles)
			}
			rows = append(rows, values)
		}
		if rows == nil {
			continue
		}
		fmt.Fprint(s.out, gap)
		if err := writeTable(s.out, "", rows); err != nil {
			return err
		}
		if !g.noHeaders {
			gap = "\n"
		}
	}
	return nil
}

const ageTitle = "Age"

func (g *getRun) row(item client.Resource, withTenant bool) (cells []column) {
	o := item.Object
	meta, name := o.Head().Metadata, o.Head().Metadata.Name
	if len(g.kinds) > 1 {
		name = kindAndName(o)
	}
	if withTenant {
		cells = append(cells, column{"Tenant", meta.Tenant})
	}
	cells = append(cells, column{"Name", name}, column{"Phase", string(o.Common().Phase)})
	cells = append(append(cells, columns(o)...), column{ageTitle, age(meta.CreatedAt)})
	if g.output.format == formatWide {
		_, why := obstacle(o)
		cells = append(append(cells, wideColumns(o)...), column{"Message", why})
	}
	if g.showLabels {
		cells = append(cells, column{"Labels", kinds.Pairs(meta.Labels)})
	}
	return cells
}

func split(cells []column) (titles, values []string) {
	for _, cell := range cells {
		titles, values = append(titles, strings.ToUpper(strings.ReplaceAll(cell.Title, " ", "-"))), append(values, cell.Value)
	}
	return titles, values
}

func kindAndName(o api.Object) string { return api.KindOf(o).Token() + "/" + o.Head().Metadata.Name }
