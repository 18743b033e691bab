package provisioning

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func agreeingEvidence() evidence {
	i, h := &api.Instance{}, &api.Host{}
	i.Metadata, h.Metadata = api.Metadata{Tenant: "acme", Name: "web", UID: "web"}, api.Metadata{Tenant: api.Fleet, Name: "host-1", UID: "host"}
	owner := resource.OwnerOf(i)
	i.Status.Host, i.Status.Power = &api.HostRef{Name: "host-1"}, api.PowerOn
	i.Status.Install = &api.Install{Serial: 1, State: api.InstallWritten}
	i.Status.Wiring = &api.InstanceWiring{Handover: api.Handover{Host: "host-1", Epoch: 1}}
	h.Status.Owner, h.Status.Wired = &owner, &api.Wired{Epoch: 1, Mode: api.WiringAttached}
	h.Status.Wiring = &api.Wiring{Epoch: 1, Mode: api.WiringAttached, Owner: owner}
	return evidence{host: h, instance: i, found: &backend.Host{Stamp: new(owner), Serial: 1, Power: api.PowerOn}}
}

func TestRestoredHostIsDisputedUnlessItsRecordStillHolds(t *testing.T) {
	now := time.Now()
	maintain := func(e *evidence, in time.Duration) {
		e.host.Spec.Maintenance = &api.Maintenance{StartsAt: new(now.Add(in))}
	}
	giveUp := func(e *evidence, mode api.WiringMode) {
		e.host.Status.Owner, e.instance, e.host.Status.Wiring.Mode, e.host.Status.Quarantine = nil, nil, mode, &api.Notice{}
	}
	for name, c := range map[string]struct {
		change func(*evidence)
		why    string
	}{
		"unchanged":           {func(*evidence) {}, ""},
		"power unknown":       {func(e *evidence) { e.found.Power = "" }, ""},
		"expires later":       {func(e *evidence) { e.expiries = []*time.Time{nil, new(now.Add(time.Hour))} }, ""},
		"still isolated":      {func(e *evidence) { giveUp(e, api.WiringIsolated) }, ""},
		"free":                {func(e *evidence) { e.host.Status, e.found.Stamp = api.HostStatus{}, nil }, ""},
		"expired":             {func(e *evidence) { e.expiries = []*time.Time{nil, new(now.Add(-time.Hour))} }, "expired"},
		"maintenance later":   {func(e *evidence) { maintain(e, time.Hour) }, ""},
		"maintenance due":     {func(e *evidence) { maintain(e, -time.Hour) }, "maintenance is due"},
		"vanished":            {func(e *evidence) { e.found = nil }, "no longer has it"},
		"foreign":             {func(e *evidence) { e.found.Foreign = true }, "someone else"},
		"released":            {func(e *evidence) { e.found.Stamp = nil }, "no stamp"},
		"name used again":     {func(e *evidence) { e.found.Stamp.UID = "later" }, "uid later"},
		"reinstalled":         {func(e *evidence) { e.found.Serial = 2 }, "reinstalled"},
		"being wiped":         {func(e *evidence) { e.found.WipeBegun = true }, "wipe"},
		"halted":              {func(e *evidence) { e.found.Power = api.PowerOff }, "it is off"},
		"reinstall asked":     {func(e *evidence) { e.instance.Spec.ReinstallTrigger = 1 }, "middle"},
		"restart asked":       {func(e *evidence) { e.instance.Spec.RestartTrigger = 1 }, "middle"},
		"deleting":            {func(e *evidence) { e.instance.Metadata.Deletion = &api.Deletion{} }, "middle"},
		"not attached yet":    {func(e *evidence) { e.host.Status.Wired.Epoch = 0 }, "middle"},
		"recovery asked":      {func(e *evidence) { giveUp(e, api.WiringIsolated); e.host.Spec.RecoverTrigger = 1 }, "recovered"},
		"recovering":          {func(e *evidence) { e.host.Status.Owner = new(resource.OwnerOf(e.host)) }, "recovered"},
		"isolated, used now":  {func(e *evidence) { giveUp(e, api.WiringIsolated); e.found.Stamp.UID = "later" }, "uid later"},
		"quarantined, in use": {func(e *evidence) { giveUp(e, api.WiringProvisioning); e.found.Stamp.UID = "later" }, "uid later"},
	} {
		e := agreeingEvidence()
		c.change(&e)
		why := e.disagreement(now)
		assert.Equal(t, c.why == "", why == "", "%s: %s", name, why)
		assert.Contains(t, why, c.why, name)
	}
}

func TestOnlyAStampThatIsAheadOfItsRecordCastsDoubtOnTheLog(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*evidence)
		ahead  bool
	}{
		"unchanged":           {func(*evidence) {}, false},
		"switched off":        {func(e *evidence) { e.found.Power = api.PowerOff }, false},
		"not stamped yet":     {func(e *evidence) { e.found.Stamp = nil }, false},
		"reinstall not begun": {func(e *evidence) { e.instance.Status.Attempts.Serial = 2 }, false},
		"wiped as recorded":   {func(e *evidence) { e.found.WipeBegun, e.instance.Metadata.Deletion = true, &api.Deletion{} }, false},
		"known orphan":        {func(e *evidence) { e.host.Status.Owner, e.host.Status.Quarantine = nil, &api.Notice{} }, false},
		"free in the record":  {func(e *evidence) { e.host.Status.Owner, e.instance = nil, nil }, true},
		"another's now":       {func(e *evidence) { e.found.Stamp.UID = "later" }, true},
		"reinstalled":         {func(e *evidence) { e.found.Serial = 2 }, true},
		"being wiped":         {func(e *evidence) { e.found.WipeBegun = true }, true},
	} {
		e := agreeingEvidence()
		e.instance.Status.Attempts.Serial = 1
		c.change(&e)
		assert.Equal(t, c.ahead, e.aheadOfRecord() != "", name)
	}
}
