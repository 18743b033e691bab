package api

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func names(t *testing.T, items []json.RawMessage) (all []string) {
	for _, item := range items {
		var head api.Header
		require.NoError(t, json.Unmarshal(item, &head))
		all = append(all, head.Metadata.Tenant+"/"+head.Metadata.Name)
	}
	return all
}

// replay follows a replay to its end.
func (s *site) replay(tenant string, q events.Question) (all []events.Event, cursor string) {
	s.t.Helper()
	for {
		answer := s.ask(tenant+".replay", q)
		require.Nil(s.t, answer.Error)
		if all, q.Cursor = append(all, answer.Events...), answer.Cursor; !answer.More {
			return all, answer.Cursor
		}
	}
}

func (s *site) progress(name string) {
	logtest.Edit(s.t, s.Log, "demo", name, func(i *api.Instance) { i.Status.RepairDone++ })
}

func TestWhatGetGivesAppliesAsUnchangedAfterStatusMovedOn(t *testing.T) {
	s := newSite(t)
	s.apply("demo.instance.a", withUserData("x"))
	s.progress("a")
	got := s.ask("demo.get.instance.a", "")
	assert.Equal(t, got.Object, s.ask("demo.get", `{"kind": "Instance", "name": "a"}`).Object)
	s.progress("a")
	assert.Equal(t, events.ResultUnchanged, s.apply("demo.instance.a", string(got.Object)).Result)
	after, _ := s.replay("demo", events.Question{Cursor: got.Cursor})
	assert.Equal(t, s.history("a")[2:], after)
}

func TestBadQueriesSayWhatIsWrong(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct {
		address, body string
		code          events.Code
	}{
		{"demo.get.instance.absent", "", events.CodeNotFound},
		{"demo.get.instance", "", events.CodeRequired},
		{"demo.get", `{"kind": "instance", "name": "*"}`, events.CodeInvalid},
		{"demo.get.instance.a", `{"name": "b"}`, events.CodeInvalid},
		{"demo.get.host.h1", "", events.CodeForbidden},
		{"demo.list", "", events.CodeRequired},
		{"demo.list.host", "", events.CodeForbidden},
		{"demo.list.instance", `{"allTenants": true}`, events.CodeForbidden},
		{"demo.list.instance", `{"lables": {}}`, events.CodeUnknownField},
		{"demo.list.instance", `{"page": "2"}`, events.CodeInvalid},
		{"demo.list.instance", `{"limit": -1}`, events.CodeInvalid},
		{"demo.replay", `{"allTenants": true}`, events.CodeForbidden},
		{"demo.replay", `{"name": ">"}`, events.CodeInvalid},
		{"demo.replay", `{"cursor": "junk"}`, events.CodeInvalid},
		{"demo.replay", `{`, events.CodeMalformed},
		{"demo.outcome", `{"key": "*"}`, events.CodeInvalid},
		{"demo.outcome", `{"key": "` + strings.Repeat("0", 32) + `"}`, events.CodeNotFound},
		{"nobody.outcome", `{"key": "` + strings.Repeat("0", 32) + `"}`, events.CodeNotFound},
		{"demo.fetch", "", events.CodeInvalid},
		{"*.replay", "", events.CodeInvalid},
	} {
		if answer := s.ask(c.address, c.body); assert.NotNil(t, answer.Error, c) {
			assert.Equal(t, c.code, answer.Error.Code, "%v: %v", c, answer.Error)
		}
	}
}

func TestListIsSortedFilteredAndKeptToItsTenant(t *testing.T) {
	s := newSite(t)
	assert.Equal(t, []json.RawMessage{}, s.ask("demo.list.instance", "").Items)
	for _, key := range []string{"other/a/web", "demo/c/web", "demo/a/db", "demo/b/web"} {
		parts := strings.Split(key, "/")
		logtest.Create(t, s.Log, parts[0], parts[1], &api.Instance{Header: api.Header{Metadata: api.Metadata{Labels: map[string]string{"tier": parts[2]}}}})
	}
	assert.Equal(t, []string{"demo/a", "demo/b", "demo/c"}, names(t, s.ask("demo.list.instance", "").Items))
	assert.Equal(t, []string{"demo/b", "demo/c", "other/a"}, names(t, s.ask("fleet.list.instance", `{"allTenants": true, "labels": {"tier": "web"}}`).Items))
}

func TestPagesFitInAMessageAndTheirCursorMissesNothing(t *testing.T) {
	s := newSite(t)
	var want []string
	for i := range 24 {
		name := fmt.Sprintf("i%02d", i)
		want = append(want, "demo/"+name)
		logtest.Create(t, s.Log, "demo", name, &api.Instance{Header: api.Header{Metadata: api.Metadata{Annotations: map[string]string{"a": strings.Repeat("x", 60<<10)}}}})
	}
	page := s.ask("demo.list.instance", "")
	require.NotEmpty(t, page.Next)
	s.progress("i00")
	got := names(t, page.Items)
	for page.Next != "" {
		page = s.ask("demo.list.instance", events.Question{Page: page.Next})
		got = append(got, names(t, page.Items)...)
	}
	assert.Equal(t, want, got)
	after, _ := s.replay("demo", events.Question{Cursor: page.Cursor})
	assert.Equal(t, s.history("i00")[1:], after)
	all, _ := s.replay("demo", events.Question{Kind: "instance"})
	assert.Equal(t, s.history("*"), all)
}

func TestReplayGoesOnFromAnyEventOrAnswer(t *testing.T) {
	s := newSite(t)
	s.addTenant("other")
	for _, name := range []string{"a", "b"} {
		s.apply("demo.instance."+name, noop)
		s.apply("other.instance."+name, noop)
		s.progress("a")
	}
	s.delete("demo.instance.a")
	finish[*api.Instance](s, "demo", "a")
	s.apply("demo.instance.a", noop)

	all, end := s.replay("demo", events.Question{Kind: "instance", Limit: 2})
	require.Equal(t, s.history("*"), all)
	for i, event := range all {
		rest, _ := s.replay("demo", events.Question{Cursor: event.Cursor, Limit: 3})
		assert.Equal(t, all[i+1:], append([]events.Event{}, rest...))
	}
	s.progress("b")
	rest, _ := s.replay("demo", events.Question{Cursor: end})
	assert.Equal(t, s.history("b")[1:], rest)
	everyone, _ := s.replay(api.Fleet, events.Question{Kind: "instance", Name: "b", AllTenants: true})
	assert.Len(t, everyone, 3)
}

func TestCursorIsRefusedUnlessItIsTheTenantsAndCurrent(t *testing.T) {
	s := newSite(t)
	s.addTenant("other")
	s.apply("demo.instance.a", noop)
	s.apply("other.instance.a", noop)
	for name, c := range map[string]struct {
		change func(*eventlog.Cursor)
		code   events.Code
	}{
		"another log":    {func(c *eventlog.Cursor) { c.Log = "restored" }, events.CodeCursorExpired},
		"too old":        {func(c *eventlog.Cursor) { c.Time = c.Time.Add(-31 * 24 * time.Hour) }, events.CodeCursorExpired},
		"beyond the end": {func(c *eventlog.Cursor) { c.Seq = 1<<64 - 1 }, events.CodeCursorExpired},
		"no such event":  {func(c *eventlog.Cursor) { c.Name = "b" }, events.CodeCursorExpired},
		"another tenant": {func(c *eventlog.Cursor) { c.Tenant = "other" }, events.CodeInvalid},
		"a wildcard":     {func(c *eventlog.Cursor) { c.Name = ">" }, events.CodeInvalid},
	} {
		cursor, err := eventlog.ParseCursor(s.history("a")[0].Cursor)
		require.NoError(t, err)
		c.change(&cursor)
		if answer := s.ask("demo.replay", events.Question{Cursor: cursor.String()}); assert.NotNil(t, answer.Error, name) {
			assert.Equal(t, c.code, answer.Error.Code, name)
		}
	}
}

func TestEvictionExpiresOnlyCursorsThatWouldMissAnEvent(t *testing.T) {
	s := newSite(t)
	s.apply("demo.instance.busy", noop)
	early := s.ask("demo.list.instance", "").Cursor
	s.apply("demo.instance.quiet", noop)
	s.progress("quiet")
	for range 5 {
		s.progress("busy")
	}
	late := s.ask("demo.list.instance", "").Cursor
	for range 1000 {
		s.progress("busy")
	}

	answer := s.ask("demo.replay", events.Question{Cursor: early, Limit: 1})
	require.NotNil(t, answer.Error, "also when the gap lies beyond the page")
	assert.Equal(t, events.CodeCursorExpired, answer.Error.Code)
	quiet, _ := s.replay("demo", events.Question{Cursor: early, Name: "quiet"})
	assert.Len(t, quiet, 2)
	busy, _ := s.replay("demo", events.Question{Cursor: late})
	assert.Len(t, busy, 1000)

	first := s.ask("demo.replay", events.Question{Limit: 1})
	kept, _ := s.replay("demo", events.Question{Cursor: first.Cursor})
	kept = slices.DeleteFunc(kept, func(e events.Event) bool { return e.Kind() == "member" })
	assert.Len(t, kept, 3+2+1000, "a replay of all that is kept pages across old gaps")
}

func TestCheckGivesTheOutcomeAndChangesNothing(t *testing.T) {
	s := newSite(t)
	check := func(data string) *events.Outcome {
		return s.ask("demo.check.instance.a", events.Question{Request: json.RawMessage(data)}).Outcome
	}
	assert.Equal(t, events.ResultCreated, check(withUserData("x")).Result)
	assert.Len(t, check(`{"spec": {"hostType": 1, "hostType": 2, "imag": {}}}`).Errors, 3)
	assert.Empty(t, s.history("*"))
	assert.Zero(t, s.secrets())
	s.apply("demo.instance.a", withUserData("x"))
	assert.Equal(t, events.ResultUnchanged, check(withUserData("x")).Result)
	assert.Equal(t, events.ResultUpdated, check(withUserData("y")).Result)
	assert.Len(t, s.history("*"), 1)
}

func TestQueriesAreAnsweredWhileARequestIsStuck(t *testing.T) {
	s := newSite(t)
	stuck, release := make(chan struct{}), make(chan struct{})
	s.intercept(func(_ string, write func() error) error {
		s.around.Store(nil)
		close(stuck)
		<-release
		return write()
	})
	defer close(release)
	s.publish(request("1", "demo.instance.a", events.Requested, noop))
	<-stuck
	assert.Len(t, s.ask("demo.list.subnet", "").Items, 1)
	assert.Equal(t, events.ResultCreated, s.ask("demo.check.instance.b", events.Question{Request: json.RawMessage(noop)}).Outcome.Result)
}
