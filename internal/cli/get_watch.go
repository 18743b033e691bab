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
	kind := g.kinds[0]
	c, filter := s.scope(kind), client.Filter{Kind: kind, AllTenants: s.spansTenants(kind)}
	view := &liveView{getRun: g, out: s.out, withTenant: filter.AllTenants, shown: map[string]shownResource{}}
	if len(g.named) > 0 {
		t, _, err := s.get(ctx, kind, g.named[0].name)
		if err != nil {
			return err
		}
		c, filter.Name, filter.AllTenants = t.client, t.name, false
	}
	for {
		items, cursor, err := g.list(ctx, c, kind, filter.AllTenants)
		if err == nil {
			if len(items) == 0 && g.output.isTable() {
				fmt.Fprintln(s.err, g.none())
			}
			err = view.show(items...)
		}
		if filter.Cursor = cursor; err == nil {
			err = view.showChanges(ctx, c, filter, items)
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

// liveView prints resources as they change. Its table's columns only widen.
type liveView struct {
	*getRun
	out        io.Writer
	withTenant bool
	shown      map[string]shownResource // by uid
	widths     []int
}

// room is the first width of the columns whose text is sure to grow, so that later rows line up.
var room = map[string]int{"PHASE": len(api.PhaseProvisioning), "ADDRESS": len("255.255.255.255"), "EXTERNAL": len("255.255.255.255")}

type shownResource struct {
	revision int64
	cells    []column
}

func (v *liveView) showChanges(ctx context.Context, c *client.Client, filter client.Filter, listed []client.Resource) error {
	for item, err := range changes(ctx, c, filter, listed) {
		if err == nil {
			err = v.show(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *liveView) show(items ...client.Resource) error {
	var rows [][]string
	for _, item := range items {
		meta := item.Object.Head().Metadata
		last := v.shown[meta.UID]
		if meta.Revision <= last.revision || !v.selects(item.Object) || len(v.named) > 0 && v.named[0].name != meta.Name {
			continue
		}
		cells := v.row(item, v.withTenant)
		titles, values := split(cells)
		withoutAge := slices.DeleteFunc(cells, func(c column) bool { return c.Title == ageTitle })
		if v.shown[meta.UID] = (shownResource{meta.Revision, withoutAge}); item.Object.Common().Phase == api.PhaseDeleted {
			delete(v.shown, meta.UID)
		}
		if !v.output.isTable() {
			if err := v.output.writeChange(v.out, item); err != nil {
				return err
			}
			continue
		}
		if v.widths == nil {
			for _, title := range titles {
				v.widths = append(v.widths, room[title])
			}
			if !v.noHeaders {
				rows = append(rows, titles)
			}
		}
		if !slices.Equal(last.cells, withoutAge) {
			rows = append(rows, values)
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
