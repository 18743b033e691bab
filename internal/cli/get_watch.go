package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// follow is get --watch. It ends well only by an interrupt.
func (g *getRun) follow(ctx context.Context, s *session) error {
	c, filter := s.scope(g.kind), client.Filter{Kind: g.kind, Name: g.name, AllTenants: s.spansTenants(g.kind)}
	view := &liveView{out: s.out, output: g.output, withTenant: filter.AllTenants, shown: map[string]shownResource{}}
	if g.name != "" {
		t, _, err := s.get(ctx, g.kind, g.name)
		if err != nil {
			return err
		}
		c, filter.AllTenants = t.client, false
	}
	for {
		items, cursor, err := g.list(ctx, c, filter.AllTenants)
		if err == nil {
			if len(items) == 0 && g.output == "" {
				g.sayNone(s)
			}
			err = view.show(items...)
		}
		if filter.Cursor = cursor; err == nil {
			err = g.showChanges(ctx, c, filter, view)
		}
		if ctx.Err() != nil {
			return nil
		}
		if !client.HasCode(err, events.CodeCursorExpired) {
			return err
		}
		fmt.Fprintln(s.err, "Some changes were missed, so all that there is now is listed again.")
		clear(view.shown)
	}
}

func (g *getRun) showChanges(ctx context.Context, c *client.Client, filter client.Filter, view *liveView) error {
	for event, err := range c.Watch(ctx, filter) {
		if err != nil {
			return err
		}
		o, err := event.Object()
		if err == nil && g.selects(o) {
			err = view.show(client.Resource{Object: o, JSON: event.Data})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// liveView prints resources as they change. Its table's columns only widen.
type liveView struct {
	out        io.Writer
	output     format
	withTenant bool
	shown      map[string]shownResource // by uid
	widths     []int
}

// room is the first width of the columns whose text is sure to grow, so that later rows line up.
var room = map[string]int{"PHASE": len(api.PhaseProvisioning), "ADDRESS": len("255.255.255.255"), "EXTERNAL": len("255.255.255.255")}

type shownResource struct {
	revision int64
	cells    []string
}

func (v *liveView) show(items ...client.Resource) error {
	var rows [][]string
	for _, item := range items {
		meta, table := item.Object.Head().Metadata, resourceRows([]client.Resource{item}, v.withTenant)
		last, withoutAge := v.shown[meta.UID], table[1][:len(table[1])-1]
		if meta.Revision <= last.revision {
			continue // the list had it already
		}
		if v.shown[meta.UID] = (shownResource{meta.Revision, withoutAge}); item.Object.Common().Phase == api.PhaseDeleted {
			delete(v.shown, meta.UID)
		}
		switch {
		case v.output != "":
			if err := v.output.writeNext(v.out, item.JSON); err != nil {
				return err
			}
		case v.widths == nil:
			for _, title := range table[0] {
				v.widths = append(v.widths, room[title])
			}
			rows = table
		case !slices.Equal(last.cells, withoutAge):
			rows = append(rows, table[1])
		}
	}
	return v.writeRows(rows)
}

func (v *liveView) writeRows(rows [][]string) error {
	for _, row := range rows {
		for i, cell := range shownCells(row) {
			v.widths[i] = max(v.widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range shownCells(row) {
			fmt.Fprintf(&line, "%-*s  ", v.widths[i], cell)
		}
		if _, err := fmt.Fprintln(v.out, strings.TrimRight(line.String(), " ")); err != nil {
			return err
		}
	}
	return nil
}
