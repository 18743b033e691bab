package eventlog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestSaveRefusesWhatItsWriterHasNotDeclared(t *testing.T) {
	b := logtest.New(t)
	log := b.Log.As("mine").Declare(eventlog.Writes{
		Fields:     []string{"status.host.externalID", "spec.networkAttachments.subnet"},
		Conditions: []string{"Mine"},
	})
	set := func(kind string) func(*api.Instance) {
		return func(i *api.Instance) { resource.SetCondition(i, api.Condition{Type: kind, Status: api.False}) }
	}
	for name, c := range map[string]struct {
		change  func(*api.Instance)
		refused string
	}{
		"own-field":       {change: func(i *api.Instance) { i.Status.Host = &api.HostRef{ExternalID: "1"} }},
		"own-item-field":  {change: func(i *api.Instance) { i.Spec.NetworkAttachments[0].Subnet = "b" }},
		"own-condition":   {change: set("Mine")},
		"own-hold":        {change: func(i *api.Instance) { resource.Hold(i, "mine"); i.Metadata.Labels = map[string]string{} }},
		"sibling":         {func(i *api.Instance) { i.Status.Host = &api.HostRef{Name: "h"} }, "status.host.name"},
		"item-field":      {func(i *api.Instance) { i.Spec.NetworkAttachments[0].Address = "10.0.0.9" }, "spec.networkAttachments.address"},
		"length":          {func(i *api.Instance) { i.Spec.NetworkAttachments = nil }, "spec.networkAttachments.[]"},
		"metadata":        {func(i *api.Instance) { i.Metadata.Generation++ }, "metadata.generation"},
		"common-status":   {func(i *api.Instance) { i.Status.ObservedGeneration = 1 }, "status.observedGeneration"},
		"condition":       {set("Theirs"), "the condition Theirs"},
		"taken-condition": {func(i *api.Instance) { resource.RemoveCondition(i, "Theirs") }, "the condition Theirs"},
		"hold":            {func(i *api.Instance) { resource.LetGo(i, "theirs") }, "the hold of theirs"},
		"new-history":     {func(i *api.Instance) { i.Metadata.UID = "other" }, "the condition Theirs"},
	} {
		t.Run(name, func(t *testing.T) {
			i := &api.Instance{Spec: api.InstanceSpec{NetworkAttachments: []api.NetworkAttachment{{Subnet: "a"}}}}
			resource.Hold(i, "theirs")
			resource.SetCondition(i, api.Condition{Type: "Theirs", Status: api.True})
			logtest.Create(t, b.Log, "acme", name, i)
			_, err := eventlog.Update(t.Context(), log, "acme", name, func(i *api.Instance) (events.What, error) {
				c.change(i)
				return events.Progressed, nil
			})
			history := b.History(t, resource.KeyOf(i))
			if c.refused == "" {
				require.NoError(t, err)
				assert.Len(t, history, 2)
				return
			}
			require.ErrorIs(t, err, eventlog.ErrUndeclared)
			assert.ErrorContains(t, err, "mine has not declared that it writes "+c.refused)
			assert.Len(t, history, 1)
		})
	}
}

func TestWhatAReaderHasReadWakesItOnce(t *testing.T) {
	log := logtest.New(t).Log
	byType := eventlog.NewIndex(t.Context(), log, func(i *api.Instance) []string { return []string{i.Spec.HostType} })
	notes := eventlog.NewRecords[string](log, "notes")
	edit := func(name string) func() {
		return func() { logtest.Edit(t, log, "acme", name, func(i *api.Instance) { i.Metadata.Generation++ }) }
	}
	logtest.Create(t, log, "acme", "a", &api.Instance{Spec: api.InstanceSpec{HostType: "small"}})
	logtest.Create(t, log, "acme", "other", &api.Instance{Spec: api.InstanceSpec{HostType: "large"}})
	for name, c := range map[string]struct {
		read   func(*eventlog.Reader)
		change func()
	}{
		"resource": {func(r *eventlog.Reader) { eventlog.Follow[*api.Instance](r, "acme", "a") }, edit("a")},
		"index":    {func(r *eventlog.Reader) { byType.Follow(r, "small") }, edit("a")},
		"topic":    {func(r *eventlog.Reader) { r.Await("topic") }, func() { log.Fire("topic") }},
		"record": {func(r *eventlog.Reader) { notes.Follow(r, "n") }, func() {
			require.NoError(t, notes.Update(t.Context(), "n", func(*string) (*string, error) { return new(resource.Now().String()), nil }))
		}},
	} {
		woken := make(chan struct{}, 10)
		r := log.NewReader(func() { woken <- struct{}{} })
		c.read(r)
		edit("other")()
		assert.Empty(t, woken, name)
		c.change()
		c.change()
		assert.Len(t, woken, 1, name)
		c.read(r)
		r.Forget()
		c.change()
		assert.Len(t, woken, 1, name)
	}
}
