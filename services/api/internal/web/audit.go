package web

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/pkg/api"
)

var exportTypes = map[string]string{"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}

func (c *call) moment(name string, problems *problem.List) time.Time {
	at, err := audit.ParseTime(c.query.Get(name))
	if err != nil {
		problems.Add(name, events.CodeInvalid, "%v; write a + as %%2B", err)
	}
	return at
}

func (c *call) format(problems *problem.List, known ...string) string {
	format := cmp.Or(c.query.Get("format"), known[0])
	if !slices.Contains(known, format) {
		problems.Add("format", events.CodeInvalid, "must be one of %s", strings.Join(known, ", "))
	}
	return format
}

// askedTenant narrows what the operator would otherwise get of all tenants.
func (c *call) askedTenant() string {
	if c.route.Audience == routes.Tenant && c.tenant == api.Fleet {
		return api.Fleet
	}
	return c.query.Get("tenant")
}

func (s *server) audit(c *call) error {
	var problems problem.List
	format, question := c.format(&problems, "json", "jsonl", "csv"), events.Question{
		Limit: c.count("limit", &problems), Page: c.query.Get("continue"),
		Audit: &events.AuditFilter{
			Since: c.moment("since", &problems), Until: c.moment("until", &problems), Tenant: c.askedTenant(),
			Host: c.query.Get("host"), Member: c.query.Get("member"), Kind: c.query.Get("kind"), Name: c.query.Get("name"), Type: c.query.Get("type"),
		},
	}
	if len(problems) > 0 {
		return badCall(problems)
	}
	answer, err := s.ask(c, events.QueryAudit, question)
	if err != nil {
		return err
	}
	if format == "json" {
		writeJSON(c.w, http.StatusOK, events.AuditPage{Entries: answer.Entries, Continue: answer.Next})
		return nil
	}
	if begin(c.w, http.StatusOK, exportTypes[format]); format == "csv" {
		err = audit.WriteCSV(c.w, audit.Columns)
	}
	for err == nil {
		if err = export(c.w, format, answer.Entries); err == nil && answer.Next == "" {
			return nil
		}
		if question.Page = answer.Next; err == nil {
			answer, err = s.ask(c, events.QueryAudit, question)
		}
	}
	panic(http.ErrAbortHandler) // or an export that was cut short would look whole
}

func export(w http.ResponseWriter, format string, entries []events.AuditEntry) (err error) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // fails only for a reader who has left
	for _, e := range entries {
		if format == "csv" {
			err = audit.WriteCSV(w, audit.EntryRow(e))
		} else {
			err = json.NewEncoder(w).Encode(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) verify(c *call) error {
	for question := (events.Question{Expect: c.query.Get("expect")}); ; {
		answer, err := s.ask(c, events.QueryVerify, question)
		if err != nil {
			return err
		}
		if question.Page = answer.Next; question.Page == "" {
			writeJSON(c.w, http.StatusOK, answer.Verification)
			return nil
		}
	}
}

func (s *server) usage(c *call) error {
	var problems problem.List
	format, period := c.format(&problems, "json", "csv"), events.UsagePeriod{
		From: c.moment("from", &problems), To: c.moment("to", &problems), Tenant: c.askedTenant(), TotalsOnly: c.flag("totalsOnly", &problems),
	}
	if len(problems) > 0 {
		return badCall(problems)
	}
	var usage events.Usage
	for question, more := (events.Question{Usage: &period}), true; more; more = question.Page != "" {
		answer, err := s.ask(c, events.QueryUsage, question)
		if err != nil {
			return err
		}
		usage.Add(answer.Usage)
		question.Page = answer.Next
	}
	if format == "json" {
		writeJSON(c.w, http.StatusOK, usage)
		return nil
	}
	if caveat := audit.Caveat(usage); caveat != "" {
		c.w.Header().Set("Metalbus-Incomplete", caveat)
	}
	begin(c.w, http.StatusOK, exportTypes[format])
	_ = audit.WriteCSV(c.w, audit.UsageRows(usage, period.TotalsOnly)...) // fails only for a reader who has left
	return nil
}
