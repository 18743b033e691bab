package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
)

func TestATenantReadsItsOwnTenantWithoutTheOperatorsNotes(t *testing.T) {
	s := newSite(t)
	s.addTenant("other")
	s.apply("fleet.tenant.demo", `{"metadata": {"labels": {"pays": "late"}, "annotations": {"note": "late"}}, "spec": {"quota": {"Instance": 7}}}`)

	got := s.ask("demo.get.tenant.demo", "")
	require.Nil(t, got.Error)
	assert.Contains(t, string(got.Object), `"Instance":7`)
	assert.NotContains(t, string(got.Object), `"late"`)
	assert.Contains(t, string(s.ask("fleet.get.tenant.demo", "").Object), `"late"`)
	assert.Equal(t, []string{"fleet/demo"}, names(t, s.ask("demo.list.tenant", "").Items))
	assert.Empty(t, s.ask("demo.list.tenant", `{"labels": {"pays": "late"}}`).Items)
	assert.Equal(t, events.CodeNotFound, s.ask("demo.get.tenant.other", "").Error.Code)
	assert.Equal(t, events.CodeForbidden, s.ask("demo.replay", `{"kind": "tenant"}`).Error.Code)
}

func TestTheOperatorsSecretsAreNotShared(t *testing.T) {
	s := newSite(t)
	s.apply("fleet.secret.bmc", `{"spec": {"data": {"password": "p"}}}`)

	assert.Nil(t, s.ask("fleet.get.secret.bmc", "").Error)
	assert.Equal(t, events.CodeNotFound, s.ask("demo.get.secret.bmc", "").Error.Code)
	assert.Empty(t, s.ask("demo.list.secret", "").Items)
	history, _ := s.replay("demo", events.Question{Kind: "secret"})
	assert.Empty(t, history)
}

func TestOwnAndSharedNamesArePagedAsOneListInWhichTheTenantsWins(t *testing.T) {
	s := newSite(t)
	s.addTenant("other")
	for _, address := range []string{"fleet.image.a", "demo.image.b", "fleet.image.c", "demo.image.c", "fleet.image.d", "other.image.e"} {
		s.apply(address, `{"spec": {"url": "oci://registry.example/os"}}`)
	}
	var all []string
	for q := (events.Question{Kind: "image", Limit: 1}); ; {
		answer := s.ask("demo.list", q)
		if all, q.Page = append(all, names(t, answer.Items)...), answer.Next; q.Page == "" {
			break
		}
	}
	assert.Equal(t, []string{"fleet/a", "demo/b", "demo/c", "fleet/d"}, all)

	history, _ := s.replay("demo", events.Question{Kind: "image", Name: "a"})
	assert.Empty(t, history)
}
