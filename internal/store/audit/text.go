package audit

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/metalbus/metalbus/events"
)

// Columns are those of EntryRow.
var Columns = []string{"number", "time", "type", "tenant", "tenantUID", "kind", "name", "uid", "host", "authid", "authtype", "service", "request", "details", "hash"}

// EntryRow is an entry as a row for WriteCSV.
func EntryRow(e events.AuditEntry) []string {
	return []string{
		strconv.FormatUint(e.Number, 10), stamp(e.Time), e.Type, e.Tenant, e.TenantUID, e.Kind, e.Name, e.UID, e.Host,
		e.AuthID, e.AuthType, e.Service, e.Request, Details(e), e.Hash,
	}
}

// Details puts into words what an entry has beside its columns.
func Details(e events.AuditEntry) string {
	var parts []string
	add := func(holds bool, format string, args ...any) {
		if holds {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(e.Count > 0, "%d times since %s, of which the last", e.Count, stamp(e.Since))
	add(e.Cause != "", "because of %s", e.Cause)
	add(e.Found, "found afterwards")
	add(e.Found && !e.Since.IsZero(), "since %s", stamp(e.Since))
	for _, c := range e.Changes {
		add(c.From == "", "%s: %s", c.Field, c.To)
		add(c.To == "", "%s: was %s", c.Field, c.From)
		add(c.From != "" && c.To != "", "%s: %s -> %s", c.Field, c.From, c.To)
	}
	if m := e.Meter; m != nil {
		add(true, "%d x %s%s", m.Count, m.HostType, m.Address)
		add(m.Idle > 0, "%d idle", m.Idle)
	}
	add(e.Type == events.AuditCheckpoint, "%d under way", len(e.Carried))
	add(e.Through > 0, "entries up to %d", e.Through)
	add(e.Message != "", "%s", e.Message)
	return strings.Join(parts, "; ")
}

// UsageRows gives a heading, and then a row for each line, or for each total.
func UsageRows(usage events.Usage, totalsOnly bool) [][]string {
	cells := func(t events.UsageTotal) []string {
		return []string{t.Tenant, t.TenantUID, t.Kind, t.HostType, strconv.FormatFloat(t.Hours, 'f', 7, 64), strconv.FormatFloat(t.IdleHours, 'f', 7, 64)}
	}
	rows := [][]string{{"tenant", "tenantUID", "kind", "hostType", "hours", "idleHours"}}
	if totalsOnly {
		for _, total := range usage.Totals {
			rows = append(rows, cells(total))
		}
		return rows
	}
	rows[0] = append(rows[0], "name", "uid", "host", "address", "count", "from", "to", "labels")
	for _, l := range usage.Lines {
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(l.Labels)) {
			labels = append(labels, key+"="+l.Labels[key])
		}
		rows = append(rows, append(cells(l.UsageTotal), l.Name, l.UID, l.Host, l.Address, strconv.Itoa(l.Count), stamp(l.From), stamp(l.To), strings.Join(labels, ",")))
	}
	return rows
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// WriteCSV keeps users' text from being a formula in a spreadsheet, or from steering a terminal.
func WriteCSV(w io.Writer, rows ...[]string) error {
	out := csv.NewWriter(w)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if strings.ContainsFunc(cell, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				cell = strconv.QuoteToGraphic(cell)
			}
			if first := strings.TrimSpace(cell); first != "" && strings.ContainsAny(first[:1], "=+-@") {
				cell = "'" + cell
			}
			cells[i] = cell
		}
		_ = out.Write(cells) // Error has it
	}
	out.Flush()
	return out.Error()
}

// Caveat says why a report may lack hours, or gives "".
func Caveat(usage events.Usage) string {
	switch {
	case usage.Damaged:
		return "entries of the audit trail are missing or changed in this period, so the hours may be wrong"
	case !usage.CompleteFrom.IsZero():
		return "the audit trail begins at " + stamp(usage.CompleteFrom) + ", so nothing is counted that had ended by then"
	}
	return ""
}

// ParseTime reads a time, or the start of a day or a month in UTC. It gives the zero time for "".
func ParseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly, "2006-01"} {
		if at, err := time.Parse(layout, text); err == nil || text == "" {
			return at, nil
		}
	}
	return time.Time{}, errors.New("must be a month, a day or a time, such as 2030-03, 2030-03-14 or 2030-03-14T08:00:00Z")
}
