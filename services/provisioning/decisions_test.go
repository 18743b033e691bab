package provisioning

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func hostWith(name string, changes ...func(*api.Host)) *api.Host {
	h := &api.Host{Status: api.HostStatus{HostType: "small", Interfaces: []api.Interface{{Name: "eth0", Provisioning: true}, {Name: "eth1"}}}}
	h.Metadata.Name = name
	for _, change := range changes {
		change(h)
	}
	return h
}

func TestAHostFitsOnlyIfItsManagerCanCarryItsLinks(t *testing.T) {
	bonded := hostWith("h", func(h *api.Host) { h.Status.Interfaces[0].Bond, h.Status.Interfaces[1].Bond = "bond0", "bond0" })
	spare := hostWith("h", func(h *api.Host) {
		h.Status.Interfaces = append(bonded.Status.Interfaces[:2:2], api.Interface{Name: "eth2"})
	})
	on := func(names ...string) (d demand) {
		for _, name := range names {
			d.Links = append(d.Links, api.NetworkAttachment{Interface: name})
		}
		return d
	}
	noBonds := func(d demand) demand { d.Limits.NoBonds = true; return d }
	const unsupported = "with bonded ports, which the network manager does not support"
	for name, c := range map[string]struct {
		needs         demand
		host          *api.Host
		attachFirst   bool
		want, problem string
	}{
		"any is the provisioning port": {on(""), hostWith("h"), false, "eth0", ""},
		"unless that stays in use":     {on(""), hostWith("h"), true, "eth1", ""},
		"or the host has a bond":       {on(""), spare, false, "bond0", ""},
		"that its manager lacks":       {noBonds(on("")), spare, false, "eth2", ""},
		"with no other port":           {noBonds(on("")), bonded, false, "bond0", unsupported},
		"or named":                     {noBonds(on("bond0")), spare, false, "bond0", unsupported},
		"names keep their order":       {on("eth1", "eth0"), hostWith("h"), false, "eth1 eth0", ""},
		"an absent name":               {on("eth0", "ib0"), hostWith("h"), false, "", "without interface ib0"},
		"no port":                      {on(""), &api.Host{}, false, "", "without a usable interface"},
	} {
		chosen, problem := c.needs.linksOn(c.host, c.attachFirst)
		assert.Equal(t, []string{c.want, c.problem}, []string{strings.Join(chosen.Interfaces, " "), problem}, name)
	}
}

func TestHostNamesAreLabelsThatCannotCollide(t *testing.T) {
	for given, want := range map[string]string{
		"host-1": `^host-1$`, "taken": `^taken-[0-9a-f]{8}$`, "Rack_7.Node~2": `^rack-7-node-2-[0-9a-f]{8}$`,
		"": `^host-[0-9a-f]{8}$`, "日本": `^host-[0-9a-f]{8}$`, strings.Repeat("a", 49) + "." + strings.Repeat("b", 99): `^a{49}-[0-9a-f]{8}$`,
	} {
		found, taken := backend.Host{ID: "id", Name: given}, map[string]bool{"taken": true}
		first := hostName(found, taken)
		assert.Regexp(t, want, first)
		assert.Equal(t, first, hostName(found, taken), "it is stable")
		taken[first] = true
		second := hostName(found, taken)
		assert.True(t, second != first && resource.IsName(second), second)
	}
}

func TestAStampIsLostOnlyBetweenWiringAndWipe(t *testing.T) {
	owner := api.Owner{UID: "a"}
	for name, c := range map[string]struct {
		wiredFor api.Owner
		wipe     api.WipeState
		stamp    *api.Owner
		want     bool
	}{
		"in place":        {owner, "", &owner, false},
		"gone":            {owner, "", nil, true},
		"another's":       {owner, api.WipeRunning, &api.Owner{UID: "b"}, true},
		"not stamped yet": {api.Owner{UID: "the last owner"}, "", nil, false},
		"being released":  {owner, api.WipeConfirmed, nil, false},
	} {
		h := &api.Host{Status: api.HostStatus{Owner: &owner, Wiring: &api.Wiring{Owner: c.wiredFor}, Wipe: c.wipe}}
		assert.Equal(t, c.want, lostStamp(h, backend.Host{Stamp: c.stamp}), name)
	}
}

func TestARepairBeginsOnlyWhileItsFaultHolds(t *testing.T) {
	for name, c := range map[string]struct {
		repair          api.Strategy
		healthy, synced api.ConditionStatus
		done            int64
		want            bool
	}{
		"asked":               {api.StrategyReboot, api.False, api.True, 0, true},
		"carried out":         {api.StrategyReboot, api.False, api.True, 1, false},
		"cleared":             {api.StrategyReboot, api.True, api.True, 0, false},
		"cleared half way":    {api.StrategyReboot, api.True, api.False, 0, true},
		"cleared before move": {api.StrategyReplace, api.True, api.False, 0, false},
	} {
		i := &api.Instance{}
		i.Status.RepairDone = c.done
		i.Status.Remediation = &api.Remediation{Repair: c.repair, Serial: 1, Fault: api.UnhealthyCondition{Type: api.ConditionHealthy, Status: api.False}}
		i.Status.Conditions = []api.Condition{{Type: api.ConditionHealthy, Status: c.healthy}, {Type: api.ConditionPowerSynced, Status: c.synced}}
		assert.Equal(t, c.want, repairAsked(i, c.repair), name)
	}
}

func TestAFailedInstanceIsTriedAgainWithAnotherImageWhicheverReleaseRecordedTheFailure(t *testing.T) {
	i := &api.Instance{Spec: api.InstanceSpec{Image: &api.Image{URL: "http://images.example/broken"}}}
	i.Metadata.Generation = 1
	resource.SetCondition(i, api.Condition{Type: api.ConditionFailed, Status: api.True})
	for _, digest := range []string{specDigest(i), ""} {
		failed := *i
		failed.Status.Attempts.Failures = []api.DeployFailure{{Host: "h", Generation: 1, SpecDigest: digest}}
		assert.True(t, givenUp(&failed), "digest %q", digest)
		failed.Metadata.Generation, failed.Spec.Image = 2, &api.Image{URL: "http://images.example/good"}
		assert.False(t, givenUp(&failed), "digest %q", digest)
	}
}
