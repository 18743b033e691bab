package findings

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func says[T api.Object](o T, conditionType, reason string) T {
	resource.SetCondition(o, api.Condition{Type: conditionType, Status: api.False, Reason: reason, Message: "the message"})
	return o
}

func deleting[T api.Object](o T) T {
	o.Head().Metadata.Deletion = &api.Deletion{}
	return o
}

func TestWhatNeedsTheOperatorIsFoundAndNothingElse(t *testing.T) {
	tenant, itself := &api.Owner{Tenant: "acme", Name: "web", UID: "web"}, &api.Owner{UID: "host"}
	host := func(status api.HostStatus) *api.Host {
		h := &api.Host{Status: status}
		h.Metadata.UID = itself.UID
		return h
	}
	because := func(reason string) *api.Notice { return &api.Notice{Reason: reason, Message: "the message"} }
	for name, c := range map[string]struct {
		resource api.Object
		want     []string
	}{
		"a free host":            {host(api.HostStatus{}), nil},
		"maintenance":            {host(api.HostStatus{Unavailable: because("Maintenance")}), nil},
		"another's free node":    {host(api.HostStatus{Unavailable: because("TakenByAnother")}), nil},
		"a taken host in use":    {host(api.HostStatus{Owner: tenant, Unavailable: because("TakenByAnother")}), []string{"critical TakenByAnother"}},
		"an undeployed host":     {host(api.HostStatus{Owner: tenant, Unavailable: because("Altered")}), []string{"critical Altered"}},
		"a host that won't work": {host(api.HostStatus{Unavailable: because("Unusable")}), []string{"warning Unusable"}},
		"a critical host in use": {says(host(api.HostStatus{Owner: tenant, Health: "Critical"}), api.ConditionHealthy, "CriticalError"), []string{"critical CriticalError"}},
		"quarantined and sick": {
			says(host(api.HostStatus{Quarantine: because("Replaced"), Health: "Critical"}), api.ConditionHealthy, "CriticalError"),
			[]string{"warning Replaced", "warning CriticalError"},
		},
		"a BMC that disobeys":  {host(api.HostStatus{Owner: tenant, LastError: because("PowerFailed")}), []string{"warning PowerFailed"}},
		"a recovery under way": {says(host(api.HostStatus{Owner: itself, Quarantine: because("WipeFailed")}), api.ConditionRecovered, "Wiping"), nil},
		"a blocked recovery":   {says(host(api.HostStatus{Owner: itself, Quarantine: because("WipeFailed")}), api.ConditionRecovered, "Maintenance"), []string{"warning Maintenance"}},
		"an image on its way":  {says(&api.Instance{}, api.ConditionReady, "WritingImage"), nil},
		"a missing consent":    {says(&api.Instance{}, api.ConditionReady, "ConsentMissing"), []string{"warning ConsentMissing"}},
		"no pool of addresses": {says(&api.Instance{}, api.ConditionExternalAddressReady, "NoPool"), []string{"warning NoPool"}},
		"a wipe under way":     {deleting(says(&api.Instance{}, api.ConditionReady, "Wiping")), nil},
		"a dead BMC's wipe":    {deleting(says(&api.Instance{}, api.ConditionReady, "BMCUnreachable")), []string{"warning BMCUnreachable"}},
		"a subnet in use":      {deleting(says(&api.Subnet{}, api.ConditionReady, "InUse")), []string{"warning InUse"}},
		"a tenant not empty":   {deleting(says(&api.Tenant{}, api.ConditionReady, "NotEmpty")), []string{"warning NotEmpty"}},
		"a policy's brake":     {says(&api.HealthPolicy{Status: api.HealthPolicyStatus{Unhealthy: 3}}, api.ConditionRemediationAllowed, "TooManyUnhealthy"), []string{"critical TooManyUnhealthy"}},
		"a brake on nothing":   {says(&api.HealthPolicy{}, api.ConditionRemediationAllowed, "LimitRoundsToZero"), []string{"warning LimitRoundsToZero"}},
	} {
		var got []string
		for _, f := range Of(c.resource) {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Reason))
			assert.Contains(t, f.Problem, "the message", name)
			assert.NotEmpty(t, f.Advice, name)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestTenantsThatShareANetworkWithoutConsentAreFound(t *testing.T) {
	log := logtest.New(t).Log
	shared := func() *api.VirtualNetwork { return says(&api.VirtualNetwork{}, api.ConditionIsolated, "SharedNetwork") }
	logtest.Create(t, log, "a", "one", shared())
	logtest.Create(t, log, "a", "two", shared())
	logtest.Create(t, log, "b", "isolated", &api.VirtualNetwork{})
	assert.Empty(t, Source{Log: log}.List(t.Context()))
	logtest.Create(t, log, "b", "one", shared())
	found := Source{Log: log}.List(t.Context())
	require.Len(t, found, 1)
	assert.Equal(t, "TenantsUnisolated", found[0].Reason)
	assert.Empty(t, Source{Log: log, UnisolatedTenants: true}.List(t.Context()))
}

func TestNoCommandThatErasesIsOfferedForAnOrphan(t *testing.T) {
	actionFor := func(reason string) string {
		found := Of(&api.Host{Header: api.Header{Metadata: api.Metadata{Name: "h"}}, Status: api.HostStatus{Quarantine: &api.Notice{Reason: reason}}})
		assert.Len(t, found, 1)
		return found[0].Action
	}
	assert.Empty(t, actionFor("Orphaned"))
	assert.Equal(t, "metalbus host recover h", actionFor("Replaced"))
}

func TestTenantsWaitsComeAfterTheHostsFaultsHoweverOldTheyAre(t *testing.T) {
	log := logtest.New(t).Log
	logtest.Create(t, log, "a", "waits", says(&api.Instance{}, api.ConditionReady, "NoHostAvailable"))
	logtest.Create(t, log, api.Fleet, "sick", says(&api.Host{}, api.ConditionHealthy, "Warning"))
	found := Source{Log: log}.List(t.Context())
	require.Len(t, found, 2)
	assert.Equal(t, []string{"host sick", "instance a/waits"}, []string{found[0].Subject, found[1].Subject})
}
