//go:build real && linux

package jobnet_test

import (
	"bufio"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/ansible"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awx"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/jobnet"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/drivers/switches/jobswitch"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

const patience, poll = 3 * time.Minute, 50 * time.Millisecond

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// site is a rack with Open vSwitch, in whose gateway the shipped playbooks run.
type site struct {
	*testing.T
	rack    *cabling.Rack
	tracker *jobs.Tracker
	// jobsDir has a folder for each run of ansible-playbook.
	jobsDir string
}

func newSite(t *testing.T, behindAWX bool) *site {
	dir := t.TempDir()
	rack, err := cabling.Build(t.Context(), cabling.Options{Dir: dir, Hosts: cabling.Hosts(1, 2), Switch: cabling.OVS})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rack.Close()) })
	s := &site{T: t, rack: rack, jobsDir: filepath.Join(dir, "jobs")}
	write := func(name, format string, args ...any) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, format, args...), 0o700))
		return filepath.Join(dir, name)
	}
	t.Cleanup(func() { stopDHCP(dir) })
	playbooks, err := filepath.Abs("../../../../deploy/ansible")
	require.NoError(t, err)
	var runner jobs.Runner
	runner, err = ansible.New(ansible.Settings{
		PlaybookDir: playbooks, StateDir: s.jobsDir,
		Program: write("in-gateway", "#!/bin/sh\nPATH=$PATH:/usr/sbin exec nsenter --net=%s ansible-playbook \"$@\"\n", rack.Path(cabling.Gateway)),
		InventoryFile: write("inventory.yml", `
all: {vars: {ansible_connection: local, ansible_remote_tmp: %s/tmp, uplinks: [trunk]}}
switches: {hosts: {%s: {ovs_db: %q, ovs_bridge: rack, provisioning_vlan: %d, isolation_vlan: %d}}}
routers: {hosts: {router: {ovs_db: %q, ovs_bridge: br-trunk, state_dir: %s/router, blocked: [%s], allowed: [10.20.0.0/16]}}}
`, dir, cabling.SwitchName, rack.OVSDB(cabling.SwitchPlace), cabling.ProvisioningVLAN, cabling.ParkingVLAN, rack.OVSDB(cabling.Gateway), dir, cabling.ProvisioningCIDR),
	}, zap.NewNop())
	require.NoError(t, err)
	server := awxtest.Start(t, "/api/v2/")
	if behindAWX {
		for _, action := range jobs.Actions {
			server.Add(awxtest.Usable("metalbus-"+action, awxtest.Through(runner, "metalbus-"+action)))
		}
		runner, err = awx.New(server.Settings, zap.NewNop())
		require.NoError(t, err)
	}
	s.tracker, err = jobs.New(jobs.Options{Runner: runner, Config: server.Config(), Log: logtest.New(t).Log, CheckLease: func() error { return nil }})
	require.NoError(t, err)
	return s
}

// stopDHCP ends the servers that the playbooks have started.
func stopDHCP(dir string) {
	servers, _ := filepath.Glob(filepath.Join(dir, "router/subnets/*/pid"))
	for _, file := range servers {
		text, _ := os.ReadFile(file)
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
	}
}

// vlans has the VLAN of each of the host's switch ports.
func (s *site) vlans() (vlans []int) {
	for _, port := range s.rack.Hosts()[0].Ports {
		tag, err := s.rack.Vsctl(s.Context(), cabling.SwitchPlace, "get", "Port", port.SwitchPort, "tag")
		require.NoError(s, err)
		vlan, err := strconv.Atoi(strings.TrimSpace(tag))
		require.NoError(s, err)
		vlans = append(vlans, vlan)
	}
	return vlans
}

func (s *site) wiring(epoch int64, first fabric.Link) fabric.Wiring {
	host := s.rack.Hosts()[0]
	w := fabric.Wiring{Handover: api.Handover{Host: host.Name, Epoch: epoch}, HostID: "rack/" + host.Name, Links: []fabric.Link{first, {}}}
	for i, port := range host.Ports {
		w.Links[i].Interface = api.Interface{Name: port.Name, MAC: port.MAC, Provisioning: i == 0, SwitchName: cabling.SwitchName, SwitchID: cabling.SwitchID, SwitchPort: port.SwitchPort}
	}
	return w
}

var (
	address  = netip.MustParseAddr("10.0.0.10")
	external = netip.MustParseAddr("198.51.100.10")
	web      = fabric.Rule{Protocol: "tcp", PortFrom: 80, PortTo: 81, Peer: netip.MustParsePrefix("0.0.0.0/0")}
)

func newSubnet() fabric.Subnet {
	return fabric.Subnet{
		ID: uuid.NewString(), Network: fabric.Network{ID: uuid.NewString(), CIDR: netip.MustParsePrefix("10.0.0.0/16")},
		CIDR: netip.MustParsePrefix("10.0.0.0/24"), Gateway: netip.MustParseAddr("10.0.0.1"), DHCP: true, Segment: cabling.FirstTenantVLAN,
	}
}

func on(subnet fabric.Subnet) fabric.Link {
	return fabric.Link{Attachments: []fabric.Attachment{{Subnet: subnet, Address: address, Primary: true, Hostname: "web", Ingress: []fabric.Rule{web}, Egress: []fabric.Rule{web}}}}
}

func (s *site) manager() *jobnet.Driver {
	driver, err := jobnet.New(jobnet.Settings{}, zap.NewNop())
	require.NoError(s, err)
	require.NoError(s, driver.UseJobs("jobs", s.tracker))
	return driver
}

// greet answers each connection to a port of the host.
func (s *site) greet(port string) {
	listener, err := s.rack.Listen("host-1", "tcp", ":"+port)
	require.NoError(s, err)
	s.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, "hello")
			conn.Close()
		}
	}()
}

func (s *site) reaches(port string) bool {
	ctx, cancel := context.WithTimeout(s.Context(), time.Second)
	defer cancel()
	conn, err := s.rack.Dial(ctx, cabling.Outside, "tcp", external.String()+":"+port)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return line == "hello\n"
}

// hostReaches reports whether the host can connect to port 80 of an address in that place.
func (s *site) hostReaches(place, address string) bool {
	listener, err := s.rack.Listen(place, "tcp", ":80")
	require.NoError(s, err)
	defer listener.Close()
	ctx, cancel := context.WithTimeout(s.Context(), time.Second)
	defer cancel()
	conn, err := s.rack.Dial(ctx, "host-1", "tcp", address+":80")
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func (s *site) run(place, script string) {
	cmd := exec.CommandContext(s.Context(), "sh", "-ec", "PATH=$PATH:/usr/sbin; "+script)
	require.NoError(s, s.rack.Start(place, cmd))
	require.NoError(s, cmd.Wait(), script)
}

// protected tells whether the host's first port is kept from other hosts' ports.
func (s *site) protected() bool {
	value, err := s.rack.Vsctl(s.Context(), cabling.SwitchPlace, "get", "Port", s.rack.Hosts()[0].Ports[0].SwitchPort, "protected")
	require.NoError(s, err)
	return strings.TrimSpace(value) == "true"
}

// firmwareGetsNoAnswer boots the host with nothing on its disk, until it has asked for a lease three times.
func (s *site) firmwareGetsNoAnswer() {
	tap, err := s.rack.Tap(cabling.SwitchPlace, s.rack.Hosts()[0].Ports[0].SwitchPort)
	require.NoError(s, err)
	defer tap.Close()
	require.NoError(s, s.rack.PowerOnFirmware("host-1"))
	const udpPorts, request, answer = 34, "\x00\x44\x00\x43", "\x00\x43\x00\x44"
	for asked, deadline := 0, time.Now().Add(patience); asked < 3; {
		frame, err := tap.Next(deadline)
		require.NoError(s, err)
		require.False(s, strings.HasPrefix(string(frame[udpPorts:]), answer), "the firmware was answered")
		if strings.HasPrefix(string(frame[udpPorts:]), request) {
			asked++
		}
	}
	require.NoError(s, s.rack.PowerOff("host-1"))
}

// onRouter runs a script where the playbooks do, which is where their namespaces can be seen.
func (s *site) onRouter(script string) {
	out, err := exec.CommandContext(s.Context(), "nsenter", "--net="+s.rack.Path(cabling.Gateway), "sh", "-ec", "PATH=$PATH:/usr/sbin; "+script).CombinedOutput()
	require.NoError(s, err, "%s: %s", script, out)
}

// rebootRouter takes all that a reboot would. Open vSwitch makes its ports again by itself.
func (s *site) rebootRouter(subnet fabric.Subnet) {
	stopDHCP(filepath.Dir(s.jobsDir))
	s.onRouter(fmt.Sprintf("nft flush ruleset; ip -n %[1]s link delete outside; ip -n %[1]s link set mbs%[2]d netns %[3]s; ip netns delete %[1]s",
		"mb-"+subnet.Network.ID, subnet.Segment, s.rack.Path(cabling.Gateway)))
}

func TestShippedPlaybooksCarryAHostsTrafficAcrossARebootAndLeaveNothing(t *testing.T) {
	t.Parallel()
	// `ip netns` pins namespaces here. This process has its own mounts.
	require.NoError(t, os.MkdirAll("/run/netns", 0o755))
	require.NoError(t, syscall.Mount("tmpfs", "/run/netns", "tmpfs", 0, ""))
	s, ctx, subnet := newSite(t, true), t.Context(), newSubnet()
	m, group := s.manager(), fabric.Group{ID: uuid.NewString(), Network: subnet.Network, Ingress: []fabric.Rule{web}}
	nat := fabric.Translation{ID: uuid.NewString(), Network: subnet.Network, External: external, Target: address}
	s.run(cabling.Gateway, "ip route add local 10.20.5.0/24 dev lo")
	require.NoError(t, m.EnsureNetwork(ctx, subnet.Network))
	require.NoError(t, m.EnsureSubnet(ctx, subnet))
	require.NoError(t, m.EnsureGroup(ctx, group))
	require.NoError(t, m.Wire(ctx, s.wiring(1, on(subnet))))
	require.Equal(t, []int{subnet.Segment, cabling.ParkingVLAN}, s.vlans())
	s.firmwareGetsNoAnswer()
	require.NoError(t, s.rack.PowerOn("host-1", nil))
	require.NoError(t, m.EnsureTranslation(ctx, nat))

	s.greet("80")
	s.greet("22")
	require.Eventually(t, func() bool { return s.reaches("80") }, patience, poll)
	assert.False(t, s.reaches("22"), "no rule allows it")
	assert.False(t, s.protected())
	s.run(cabling.Outside, "ip address add 10.20.0.1/32 dev lo; ip address add 192.168.1.1/32 dev lo")
	s.run(cabling.Gateway, "nft flush ruleset")
	require.Eventually(t, func() bool { return s.hostReaches(cabling.Outside, "10.20.0.1") }, patience, poll, "an allowed range")
	assert.False(t, s.hostReaches(cabling.Outside, "192.168.1.1"), "a private range")
	assert.False(t, s.hostReaches(cabling.Gateway, cabling.GatewayAddress), "the router itself")
	assert.False(t, s.hostReaches(cabling.Gateway, "10.20.5.1"), "a range that the router takes for itself")

	// Earlier playbooks saved nothing, and the first job of these makes up for it.
	require.NoError(t, os.RemoveAll(filepath.Join(filepath.Dir(s.jobsDir), "router/networks")))
	_, err := m.Leases(ctx)
	require.NoError(t, err)
	s.rebootRouter(subnet)
	require.False(t, s.reaches("80"))
	leases, err := m.Leases(ctx)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return s.reaches("80") }, patience, poll, "the query that runs at intervals rebuilds the router")
	assert.False(t, s.reaches("22"), "with its filters")
	assert.False(t, s.hostReaches(cabling.Outside, "192.168.1.1"), "and its guard")
	s.onRouter(fmt.Sprintf("ip netns exec mb-%s ss -Hlun sport = 67 | grep -q .", subnet.Network.ID))
	require.Len(t, leases, 1)
	assert.Equal(t, []string{s.rack.Hosts()[0].Ports[0].MAC, address.String()}, []string{leases[0].MAC, leases[0].Address})
	used, err := m.SegmentsInUse(ctx)
	require.NoError(t, err)
	assert.Equal(t, map[int]bool{cabling.ProvisioningVLAN: true, subnet.Segment: true, cabling.ParkingVLAN: true}, used)

	require.NoError(t, m.RemoveTranslation(ctx, nat.ID))
	assert.False(t, s.reaches("80"))
	require.NoError(t, m.Wire(ctx, s.wiring(2, fabric.Link{OnProvisioning: true})))
	require.Equal(t, []int{cabling.ProvisioningVLAN, cabling.ParkingVLAN}, s.vlans())
	assert.True(t, s.protected(), "on the provisioning network")
	require.NoError(t, m.RemoveGroup(ctx, group))
	require.NoError(t, m.RemoveSubnet(ctx, subnet))
	require.NoError(t, m.RemoveNetwork(ctx, subnet.Network.ID))
	_, err = m.Leases(ctx)
	require.NoError(t, err)
	assert.NoFileExists(t, "/run/netns/mb-"+subnet.Network.ID, "what was deleted is not rebuilt")
	ports, err := s.rack.Vsctl(ctx, cabling.Gateway, "list-ports", "br-trunk")
	require.NoError(t, err)
	assert.NotContains(t, ports, "mbs")
}

func TestShippedPlaybooksMoveOnlyPortsThatTheyCanPlace(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	m, w := s.manager(), s.wiring(1, fabric.Link{OnProvisioning: true})
	require.NoError(t, m.Wire(t.Context(), w))
	require.Equal(t, []int{cabling.ProvisioningVLAN, cabling.ParkingVLAN}, s.vlans())

	w.Links[1].SwitchName = "another"
	require.ErrorContains(t, m.Wire(t.Context(), w), `at the task "Check that each port is on exactly one switch`)
	w.Links[1].SwitchName, w.Links[1].SwitchPort = cabling.SwitchName, "trunk"
	require.ErrorContains(t, m.Wire(t.Context(), w), "port trunk is an uplink")
}

func TestShippedPlaybooksShareAProvisioningVLANBetweenSwitchesOnlyWithConsent(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	m, file := s.manager(), filepath.Join(filepath.Dir(s.jobsDir), "inventory.yml")
	inventory, err := os.ReadFile(file)
	require.NoError(t, err)
	wire := func(epoch int64, vlan int, consent bool) error {
		second := fmt.Sprintf("switches: {vars: {accept_shared_provisioning_network: %t}, hosts: {second: {ovs_db: %q, ovs_bridge: br-trunk, provisioning_vlan: %d}, ",
			consent, s.rack.OVSDB(cabling.Gateway), vlan)
		require.NoError(t, os.WriteFile(file, []byte(strings.Replace(string(inventory), "switches: {hosts: {", second, 1)), 0o600))
		return m.Wire(t.Context(), s.wiring(epoch, fabric.Link{OnProvisioning: true}))
	}
	require.ErrorContains(t, wire(1, cabling.ProvisioningVLAN, false), "Check that each switch has its own provisioning_vlan")
	require.Equal(t, []int{cabling.ParkingVLAN, cabling.ParkingVLAN}, s.vlans())
	require.NoError(t, wire(2, 12, false))
	require.NoError(t, wire(3, cabling.ProvisioningVLAN, true))
}

func TestLinuxManagerMovesPortsThroughPlaybooks(t *testing.T) {
	t.Parallel()
	for name, behindAWX := range map[string]bool{"directly": false, "behind AWX": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, subnet := newSite(t, behindAWX), newSubnet()
			var settings linux.Settings
			require.NoError(t, config.Decode(s.rack.ManagerSettings(), &settings))
			settings.Switching.Switches[0].OVS, settings.Switching.Switches[0].Jobs = nil, &jobswitch.Settings{Host: cabling.SwitchName}
			m, err := linux.New(settings, zap.NewNop())
			require.NoError(t, err)
			require.NoError(t, m.UseJobs("linux", s.tracker))
			ctx, stop := context.WithCancel(t.Context())
			wait, err := m.Start(ctx, func(context.Context, fabric.Lease) error { return nil })
			require.NoError(t, err)
			defer wait()
			defer stop()

			for range 2 {
				require.NoError(t, m.Wire(ctx, s.wiring(1, on(subnet))))
				assert.Equal(t, []int{subnet.Segment, cabling.ParkingVLAN}, s.vlans())
				runs, err := os.ReadDir(s.jobsDir)
				require.NoError(t, err)
				assert.Len(t, runs, 4, "both ports leave, the VLAN is checked, one joins, and a repeat launches nothing")
			}
			stamps, err := m.Audit(ctx)
			require.NoError(t, err)
			assert.Contains(t, stamps, fabric.Stamped{Kind: "port", ID: subnet.ID, Where: "port h1p0 of switch rack, in VLAN 100"})
			require.NoError(t, m.Wire(ctx, s.wiring(2, fabric.Link{})))
			assert.Equal(t, []int{cabling.ParkingVLAN, cabling.ParkingVLAN}, s.vlans())
		})
	}
}
