package inventory

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func partsWith(change func(*api.Parts)) api.Parts {
	p := api.Parts{
		System: api.System{Vendor: "Dell Inc.", Serial: "S1"}, CPUs: api.CPUs{Count: 8, Model: "Intel(R) Xeon(R) Gold 6338 CPU @ 2.00GHz"},
		Memory: api.Memory{SizeMiB: 2048}, Firmware: api.Firmware{Version: "1.0"},
		Disks:        []api.Disk{{Name: "/dev/sda", Serial: "A", SizeBytes: 480e9}, {Name: "/dev/sdb", Serial: "B", SizeBytes: 480e9}},
		NICs:         []api.NIC{{Name: "eth0", MAC: "52:54:00:00:00:01", Neighbour: api.Neighbour{SwitchName: "leaf", SwitchPort: "p1"}}},
		Accelerators: []api.Accelerator{{PCIID: "10de:2330", PCIAddress: "1"}, {PCIID: "10de:2330", PCIAddress: "2"}},
	}
	if change != nil {
		change(&p)
	}
	return p
}

func TestOnlyAnotherPartIsADifference(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*api.Parts)
		want   []string
	}{
		"names that a boot changes": {change: func(p *api.Parts) {
			p.Disks[0].Serial, p.Disks[1].Serial, p.NICs[0].Name, p.Accelerators[0].PCIAddress = "B", "A", "eno1", "3"
		}},
		"a fact that is not told": {change: func(p *api.Parts) { p.Firmware, p.Memory = api.Firmware{}, api.Memory{} }},
		"a swapped disk":          {func(p *api.Parts) { p.Disks[1].Serial = "C" }, []string{"disk B (480 GB) is missing", "disk C (480 GB) is new"}},
		"one of two equal cards":  {func(p *api.Parts) { p.Accelerators = p.Accelerators[:1] }, []string{"accelerator 10de:2330 is missing"}},
		"no port":                 {func(p *api.Parts) { p.NICs = nil }, []string{"network port 52:54:00:00:00:01 is missing"}},
		"firmware and memory": {
			func(p *api.Parts) { p.Firmware.Version, p.Memory.SizeMiB = "0.9", 1024 },
			[]string{"the firmware was 1.0 and is 0.9", "the memory was 2048 MiB and is 1024 MiB"},
		},
	} {
		assert.Equal(t, c.want, differences(new(partsWith(nil)), new(partsWith(c.change))), name)
	}
}

func TestDifferenceOutlastsFurtherInspectionsAndReadingsUntilThePartIsBack(t *testing.T) {
	hw, now, short := &api.HardwareStatus{}, time.Now(), partsWith(func(p *api.Parts) { p.Disks = p.Disks[:1] })
	noteReading(hw, short)
	noteInspection(hw, partsWith(nil), now, nil)
	assert.Empty(t, hw.Changes, "a first inspection has nothing to differ from")
	noteReading(hw, short)
	assert.Len(t, hw.Disks, 1)
	for range 2 {
		noteInspection(hw, short, now, nil)
		assert.Equal(t, []string{"disk B (480 GB) is missing"}, hw.Changes)
	}
	noteInspection(hw, partsWith(nil), now, nil)
	assert.Equal(t, &api.HardwareStatus{Parts: partsWith(nil), InspectedAt: now}, hw)
}

func TestCableIsContradictedOnlyByAnotherSwitchOrPort(t *testing.T) {
	heard := api.Neighbour{SwitchID: "02:00:00:00:00:0a", SwitchName: "Leaf-1.example.com", SwitchPort: "Ethernet1/1", PortDescription: "xe-0/0/1"}
	for stated, agrees := range map[[3]string]bool{
		{"", "", ""}: true, {"", "leaf-1", "Eth1/1"}: true, {"02:00:00:00:00:0A", "old name", "ethernet 1/1"}: true, {"", "", "xe-0/0/1"}: true,
		{"", "leaf-1", "Eth1/11"}: false, {"", "leaf-1", "Gi1/1"}: false, {"", "leaf-10", "Eth1/1"}: false, {"", "leaf", "Eth1/1"}: false,
		{"02:00:00:00:00:0b", "leaf-1", "Eth1/1"}: false,
	} {
		port := api.Interface{SwitchID: stated[0], SwitchName: stated[1], SwitchPort: stated[2]}
		assert.Equal(t, agrees, contradiction(port, heard) == "", stated)
		assert.Empty(t, contradiction(port, api.Neighbour{}), stated)
	}
}

func TestHeardCableIsKeptThroughSilenceAndNeverMovedUnderATenant(t *testing.T) {
	hw, h := &api.HardwareStatus{HostUID: "u"}, &api.Host{}
	h.Status.Interfaces = []api.Interface{{Name: "eth0", MAC: "52:54:00:00:00:01"}}
	cableAfter := func(port string) string {
		noteInspection(hw, partsWith(func(p *api.Parts) { p.NICs[0].Neighbour.SwitchPort = port }), time.Now(), h.Status.Interfaces)
		compareHost(h, hw)
		return h.Status.Interfaces[0].SwitchPort
	}
	assert.Empty(t, cableAfter("p1"), "someone else's inspection may be years old")
	h.Status.Inspection = &api.Inspection{Serial: 1}
	assert.Equal(t, []string{"p1", "p1", "p2"}, []string{cableAfter("p1"), cableAfter(""), cableAfter("p2")})
	assert.Nil(t, h.Status.Hardware)
	h.Status.Wiring = &api.Wiring{Epoch: 1, Mode: api.WiringAttached}
	assert.Equal(t, "p2", cableAfter("p3"))
	assert.Equal(t, []string{"eth0 is stated to be on leaf p2, and LLDP says leaf p3"}, h.Status.Hardware.Miscabled)
}

func TestFactsBecomeLabelsAndTheBackEndsSpellingStays(t *testing.T) {
	labels := map[string]string{"team": "a", "metalbus.io/cpus": "16", "metalbus.io/disks": "5"}
	resource.AddHardwareLabels(labels, new(partsWith(nil)))
	assert.Equal(t, map[string]string{
		"team": "a", "metalbus.io/vendor": "Dell-Inc", "metalbus.io/cpus": "16", "metalbus.io/memory-mb": "2048", "metalbus.io/firmware": "1.0",
		"metalbus.io/cpu-model": "Intel-Xeon-Gold-6338-CPU-2.00GHz", "metalbus.io/disks": "2",
		"metalbus.io/accelerators": "2", "metalbus.io/accelerator": "10de-2330",
	}, labels)
}
