package api_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/testkit/alloctest"
	"github.com/metalbus/metalbus/internal/testkit/apitest"
	"github.com/metalbus/metalbus/services/api/internal/query"
)

// numbered joins n items with commas. Each has its number in place of #.
func numbered(item string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

// costly is a request that takes much work for its size.
type costly struct {
	name, kind, members string
	code                events.Code
}

// costlyRequests are scaled so that 100 per cent is just under a limit.
func costlyRequests(percent int) []costly {
	many := func(item string, n int) string { return numbered(item, n*percent/100) }
	deep := func(inner string) string {
		return `"data": ` + strings.Repeat(`{"`+strings.Repeat("k", 63)+`":`, 15) + inner + strings.Repeat("}", 15)
	}
	spec := func(fields string) string { return `"data": {"spec": {` + fields + `}}` }
	return []costly{
		{"oversized", "instance", spec(`"userData": "` + strings.Repeat("x", 600<<10) + `"`), events.CodeTooLarge},
		{"nested", "instance", `"data": ` + strings.Repeat("[", 2500*percent) + strings.Repeat("]", 2500*percent), events.CodeTooLarge},
		{"too many values", "instance", deep("[" + many("0", 250_000) + "]"), events.CodeTooLarge},
		{"long paths", "instance", deep("[" + many(`""`, 9900) + "]"), events.CodeUnknownField},
		{"attributes", "instance", many(`"a-#":0`, 42_000), events.CodeInvalid},
		{"unknown fields", "instance", spec(many(`"`+strings.Repeat("k", 42)+`#":0`, 9900)), events.CodeUnknownField},
		{"repeated keys", "instance", deep("{" + many(`"#":0,"#":0`, 4900) + "}"), events.CodeInvalid},
		{"labels", "instance", `"data": {"metadata": {"labels": {` + many(`"#":"a"`, 9900) + `}}}`, events.CodeTooLarge},
		{"rules", "securitygroup", spec(`"virtualNetwork": "a", "ingress": [` + many(`{"cidr":"a"}`, 4900) + `]`), events.CodeTooLarge},
		{"nearly credentials", "instance", spec(`"hostType": "` + strings.Repeat("://a:P", 850*percent) + `"`), events.CodeTooLarge},
	}
}

type sender struct {
	*apitest.API
	outcomes *nats.Subscription
}

func newSender(t testing.TB) sender {
	a := apitest.New(t, "demo")
	outcomes, err := a.NATS.SubscribeSync(events.OutcomeSubject("demo", ">"))
	require.NoError(t, err)
	return sender{a, outcomes}
}

// refuse sends a costly request and a good one behind it, and awaits both outcomes.
func (s sender) refuse(t testing.TB, c costly) {
	requests := []costly{c, {kind: "externalip", members: `"data": {"spec": {}}`}}
	for _, r := range requests {
		body := fmt.Appendf(nil, `{"specversion": "1.0", "id": %q, "source": "test", "type": "io.metalbus.%s.requested", %s}`, uuid.NewString(), r.kind, r.members)
		require.NoError(t, s.NATS.Publish(events.RequestSubject("demo", r.kind, "a"), body))
	}
	for _, r := range requests {
		msg, err := s.outcomes.NextMsg(logtest.Patience)
		require.NoError(t, err)
		var event struct{ Data events.Outcome }
		require.NoError(t, json.Unmarshal(msg.Data, &event))
		require.NotEmpty(t, event.Data.ID)
		require.Equal(t, r.code, append(event.Data.Errors, events.FieldError{})[0].Code, event.Data.Errors)
	}
}

func (s sender) refuseQuery(t testing.TB, verb, body string) {
	msg, err := s.NATS.Request(events.QuerySubject("demo", events.Query(verb))+".instance.a", []byte(body), logtest.Patience)
	require.NoError(t, err)
	require.Contains(t, string(msg.Data), events.CodeTooLarge)
}

func costlyQueries(percent int) map[string]string {
	return map[string]string{
		"get":   `{"request": 0, ` + numbered(`"#":0`, 900*percent) + `}`,
		"list":  `{"labels": {` + numbered(`"#":""`, 800*percent) + `}}`,
		"check": `{"request": {"spec": [` + numbered("{}", 1700*percent) + `]}}`,
	}
}

func TestCostlyInputIsRefusedInBoundedMemoryAndTheNextRequestIsServed(t *testing.T) {
	const percent = 15 // the benchmarks have the full size
	s := newSender(t)
	for _, c := range costlyRequests(percent) {
		t.Run(c.name, func(t *testing.T) { alloctest.AtMost(t, 64, func() { s.refuse(t, c) }) })
	}
	for verb, body := range costlyQueries(percent) {
		t.Run(verb, func(t *testing.T) { alloctest.AtMost(t, 64, func() { s.refuseQuery(t, verb, body) }) })
	}
}

func BenchmarkRefuseRequest(b *testing.B) {
	s := newSender(b)
	for _, c := range costlyRequests(100) {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				s.refuse(b, c)
			}
		})
	}
}

func BenchmarkRefuseQuery(b *testing.B) {
	s := newSender(b)
	for verb, body := range costlyQueries(100) {
		b.Run(verb, func(b *testing.B) {
			for b.Loop() {
				s.refuseQuery(b, verb, body)
			}
		})
	}
}

func FuzzQuery(f *testing.F) {
	f.Add([]byte(`{"kind": "instance", "name": "a", "labels": {"a": "b"}, "limit": 3, "allTenants": true, "cursor": "c", "page": "p", "key": "k"}`))
	f.Add([]byte(`{"kind": "instance", "request": {"spec": {"userData": "hunter2 pass", "a": 1, "a": 2}}}`))
	f.Add([]byte(`{"hunter2 pass": 1, "limit": "hunter2 pass"`))
	f.Fuzz(func(t *testing.T, body []byte) {
		question, err := query.Parse(body)
		if err != nil {
			require.ErrorAs(t, err, new(events.FieldError))
			require.NotContains(t, err.Error(), "hunter2 pass")
			return
		}
		var want events.Question
		if len(body) > 0 {
			require.NoError(t, json.Unmarshal(body, &want))
		}
		if len(want.Labels) == 0 {
			want.Labels = nil
		}
		require.Equal(t, want, question, "it means what encoding/json reads")
	})
}
