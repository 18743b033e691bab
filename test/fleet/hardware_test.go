package fleet

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/findings"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// imported is the rack's spare server, and the only one of its type.
const imported = "host-2"

func onImported(spec *api.InstanceSpec) { spec.HostType = "new" }

// withSpreadsheet starts a site, and gives the command that imports its spare from a file with the replacements made.
func withSpreadsheet(t *testing.T, replacements ...string) (s *site.Site, dir string, command []string) {
	dir = t.TempDir()
	s = start(t, dev.Options{Dir: dir, Hosts: 1, Spares: 1})
	sheet, err := s.Rack.Spreadsheet()
	require.NoError(t, err)
	file := filepath.Join(dir, "rack.csv")
	require.NoError(t, os.WriteFile(file, []byte(strings.NewReplacer(append(replacements, ",small,", ",new,")...).Replace(sheet)), 0o600))
	return s, dir, []string{"host", "import", file, "--erase", "--wait"}
}

func reasons(h *api.Host) (all []string) {
	for _, f := range findings.Of(h) {
		all = append(all, f.Reason)
	}
	return all
}

func TestHostThatComesBackChangedIsHeldUntilItIsMendedOrAccepted(t *testing.T) {
	s, dir, command := withSpreadsheet(t)
	assert.Contains(t, operate(t, dir, command...), "1 available")
	assert.Equal(t, "Metalbus-Inc", site.Get[*api.Host](s.Admin, imported).Metadata.Labels["metalbus.io/vendor"])

	first := s.Up(site.Instance("first", onImported))
	require.NoError(t, s.Rack.SetPart(imported, "disk-2", "missing"))
	require.NoError(t, s.Rack.SetPart(imported, "gpu-1", "missing"))
	next := s.Apply(site.Instance("next", onImported))
	s.Down(first)
	held := hostIn(s.Admin, imported, api.PhaseUnavailable)
	assert.Equal(t, []string{"accelerator NVIDIA 10de:27b8 is missing", "disk SIM-B (SSD 515 GB) is missing"}, held.Status.Hardware.Changes)
	assert.Equal(t, []string{"HardwareChanged"}, reasons(held))
	assert.Contains(t, operate(t, dir, "describe", "host", imported), "disk SIM-B")

	require.NoError(t, s.Rack.SetPart(imported, "disk-2", "OK"))
	operate(t, dir, "host", "inspect", imported)
	site.Await(s.Admin, imported, func(h *api.Host) bool { return h.Status.Owner == nil && len(h.Status.Hardware.Changes) == 1 })
	assert.Zero(t, times(s.User, site.Instance("next"), events.HostAssigned))

	operate(t, dir, "host", "accept", imported)
	s.Down(s.Reach(next))
	back := hostIn(s.Admin, imported, api.PhaseAvailable)
	assert.NotContains(t, back.Metadata.Labels, "metalbus.io/accelerators")
	assert.Equal(t, 2, times(s.Admin, back, events.HardwareChanged))

	operate(t, dir, "host", "retire", imported)
	s.Admin.Down(hostIn(s.Admin, imported, api.PhaseRetired))
	site.AwaitAll(s.Admin, func(all map[string]*api.Hardware) bool { return all[imported] == nil })
}

func TestLLDPFillsInACableAndHoldsAHostWhoseCableIsElsewhere(t *testing.T) {
	s, dir, command := withSpreadsheet(t, "rack,h2p1", ",", "h2p2", "h9p2")
	output, err := site.Command(t, site.Binary(t), append(command, "--context", operatorFile(dir))...).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "is stated to be on rack h9p2, and LLDP says rack 02:6d:62:00:00:00 h2p2")
	h := hostIn(s.Admin, imported, api.PhaseUnavailable)
	assert.Equal(t, []string{"Miscabled"}, reasons(h))
	assert.True(t, slices.ContainsFunc(h.Status.Interfaces, func(p api.Interface) bool { return p.SwitchPort == "h2p1" && p.FromLLDP }), h.Status.Interfaces)

	h.Spec.Ports[2].SwitchPort, h.Metadata.Labels = "h2p2", nil
	s.Admin.Apply(h)
	assert.Empty(t, reasons(hostIn(s.Admin, imported, api.PhaseAvailable)))
}

func TestTenantSeesItsOwnHardwareAndWhatFailsThereButNoSwitch(t *testing.T) {
	s, dir, command := withSpreadsheet(t)
	operate(t, dir, command...)
	visible := func() []client.Resource {
		items, _, err := s.Client.List(s.Ctx(), api.KindOf(&api.Hardware{}), client.ListOptions{})
		require.NoError(t, err)
		return items
	}
	assert.Empty(t, visible())
	web := s.Up(site.Instance("web", onImported))
	mine := visible()
	require.Len(t, mine, 1)
	assert.Contains(t, string(mine[0].JSON), "SIM-B")
	assert.NotContains(t, string(mine[0].JSON), "h2p0")
	assert.Equal(t, "h2p0", site.Get[*api.Hardware](s.Admin, imported).Status.NICs[0].Neighbour.SwitchPort)

	require.NoError(t, s.Rack.SetPart(imported, "disk-2", "Critical"))
	site.Await(s.User, "web", func(i *api.Instance) bool {
		return strings.Contains(i.Status.Condition(api.ConditionHealthy).Message, `disk "disk-2" (Critical)`)
	})
	assert.Equal(t, &api.Diagnosis{FailingParts: []api.FailingPart{{Type: "disk", Name: "disk-2", Serial: "SIM-B", Health: "Critical"}}},
		site.Get[*api.Host](s.Admin, imported).Status.Diagnosis)

	before := counts(s, imported)
	require.NoError(t, s.Rack.SetPart(imported, "disk-2", "missing"))
	operate(t, dir, "host", "inspect", imported)
	read := site.Await(s.Admin, imported, func(hw *api.Hardware) bool { return !hw.Status.ReadAt.IsZero() })
	assert.Len(t, read.Status.Disks, 1)
	assert.Equal(t, before, counts(s, imported), "an occupied host is read without a reboot")

	s.Down(web)
	assert.Empty(t, visible())
	assert.True(t, resource.HardwareHeld(hostIn(s.Admin, imported, api.PhaseUnavailable)), "the reading has not become what is expected")
}
