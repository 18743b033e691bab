//go:build real && linux

package leaves

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/ansible"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/jobswitch"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

// usePlaybooks has real Ansible set the switch, with the shipped playbooks.
func (b *bed) usePlaybooks(templates map[string]string) {
	playbooks, err := filepath.Abs("../../../../deploy/ansible")
	require.NoError(b, err)
	inventory := filepath.Join(b.dir, "inventory.yml")
	require.NoError(b, os.WriteFile(inventory, fmt.Appendf(nil,
		"switches: {hosts: {rack: {ansible_connection: local, ansible_remote_tmp: %s/tmp, ovs_db: %q, ovs_bridge: rack}}}",
		b.dir, b.rack.OVSDB(cabling.SwitchPlace)), 0o600))
	runner, err := ansible.New(ansible.Settings{PlaybookDir: playbooks, StateDir: filepath.Join(b.dir, "jobs"), InventoryFile: inventory}, zap.NewNop())
	require.NoError(b, err)
	c := config.Default().Jobs
	c.PollInterval, c.Templates = api.Duration(50*time.Millisecond), templates
	tracker, err := jobs.New(jobs.Options{Runner: runner, Config: c, Log: logtest.New(b.T).Log, CheckLease: func() error { return nil }})
	require.NoError(b, err)
	b.use(Switch{Jobs: &jobswitch.Settings{Host: "rack", Uplinks: []string{"trunk"}}})
	require.NoError(b, b.UseJobs("linux", tracker))
}

// The other tests show with packets what those settings do.
func TestShippedPlaybooksSetWhatTheOpenVSwitchDriverSets(t *testing.T) {
	b := newBed(t)
	wirings := [][]fabric.Link{
		{bond(api.BondLACP, "h1p0", "h1p1", untagged(100), tagged(101))},
		{bond(api.BondLACP, "h1p0", "h1p1", tagged(101))},
		{provisioning("h1p0"), port("h1p2", untagged(100))},
	}
	var states [][]string
	var listings []Ports
	for _, links := range wirings {
		b.wire("host-1", links...)
		ports, err := b.Ports(t.Context())
		require.NoError(t, err)
		states, listings = append(states, b.state()), append(listings, ports)
	}
	b.wire("host-1", port("h1p0"), port("h1p2"))

	b.usePlaybooks(nil)
	// The database's file has a line for each write.
	settlings := func() string { return b.onSwitch("grep -c qinq-ethtype $OVS_RUNDIR/conf.db") }
	for i, links := range wirings {
		before := settlings()
		b.wire("host-1", links...)
		require.Equal(t, states[i], b.state(), "wiring %d", i)
		assert.NotEqual(t, before, settlings(), "the switch must forget the MACs once more")
		if i > 0 {
			continue
		}
		b.onSwitch(`ovs-ofctl del-flows rack in_port=h1p1`)
		ports, err := b.Ports(t.Context())
		require.NoError(t, err)
		assert.Subset(t, listings[i], ports)
		assert.ElementsMatch(t, listings[i].Stamps(), ports.Stamps())
		b.wire("host-1", links...)
		require.Equal(t, states[i], b.state(), "lost guards are put back once a query has shown that")
	}
}

func TestAPlaybookForPlainPortsIsNotTrustedWithATag(t *testing.T) {
	b := newBed(t)
	b.usePlaybooks(map[string]string{jobs.SetSwitchLink: "metalbus-" + jobs.SetSwitchPort})
	before := b.state()
	assert.ErrorContains(t, b.tryWire("host-1", port("h1p0", untagged(100), tagged(101))), `at the task "Set the port"`)
	assert.Equal(t, before, b.state())
}
