// Package ovntest runs real OVN beside a simulated rack, in network namespaces.
// test/rig/ovn installs its programs.
//
//	hosts ─ the rack's switch ═╦═ gateway-1 ─┬─ outside
//	                           ╠═ gateway-2 ─┘
//	                           ╚═ witness
package ovntest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

// The machines. Central has the databases and ovn-northd.
const (
	Central  = "central"
	Gateway1 = "gateway-1"
	Gateway2 = "gateway-2"
	Witness  = "witness"
)

const tunnelVLAN = 5

var uplink = ovn.Uplink{
	PhysicalNetwork: "outside", Address: "203.0.113.2/24", Router: "203.0.113.1", Address6: "2001:db8:ff::2/64", Router6: "2001:db8:ff::1",
}

// Site is OVN's machines. Its methods fail the test.
type Site struct {
	// Settings are the manager's for this site. Its resolver is cabling.OutsideAddress.
	Settings ovn.Settings

	t         testing.TB
	rack      *cabling.Rack
	dir       string
	installed string
	places    map[string]*netns.Namespace
	running   map[string]*netns.Processes
}

// Start cables machines to a rack that has an Open vSwitch switch, and has the outside
// route everything to them. chassis is Gateway1 alone, or all three.
func Start(t testing.TB, rack *cabling.Rack, chassis ...string) *Site {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	// A test's own folder can be too deep for a socket.
	dir, err := os.MkdirTemp("", "ovn")
	require.NoError(t, err)
	s := &Site{
		t: t, rack: rack, dir: dir, installed: filepath.Join(cache, "rig", "ovn"),
		places: map[string]*netns.Namespace{}, running: map[string]*netns.Processes{},
	}
	t.Cleanup(s.close)
	require.FileExists(t, filepath.Join(s.installed, "installed"), "run `make install-real`")
	var linux struct {
		Blocked   []string
		Switching leaves.Settings
	}
	require.NoError(t, json.Unmarshal(rack.ManagerSettings(), &linux))
	s.Settings.Blocked, s.Settings.Switching = linux.Blocked, linux.Switching
	return s.build(chassis)
}

func (s *Site) build(chassis []string) *Site {
	s.Settings.Northbound, s.Settings.Southbound = []string{s.socket(Central, "nb")}, []string{s.socket(Central, "sb")}
	s.Settings.PhysicalNetwork, s.Settings.Uplink, s.Settings.Resolvers = "tenants", uplink, []string{cabling.OutsideAddress}
	s.makePlace(Central)
	s.Boot(Central)
	s.routeOutside()
	leaf := s.Settings.Switching.Switches[0].OVS
	for i, name := range chassis {
		s.makePlace(name)
		s.cable(s.places[name], "trunk", cabling.SwitchPlace, name)
		_, err := s.rack.Vsctl(s.t.Context(), cabling.SwitchPlace, "add-port", leaf.Bridge, name)
		require.NoError(s.t, err)
		leaf.Uplinks = append(leaf.Uplinks, name)
		if name == Witness {
			s.Settings.Witness = name
		} else {
			s.cable(s.places[name], "uplink", cabling.Outside, name)
			s.Settings.Gateways = append(s.Settings.Gateways, ovn.Gateway{Chassis: name, OVSDB: s.socket(name, "db")})
		}
		s.setUpChassis(name, fmt.Sprint("100.64.0.", i+1))
	}
	return s
}

func (s *Site) close() {
	for name := range s.running {
		s.Kill(name)
	}
	for name, ns := range s.places {
		assert.NoError(s.t, errors.Join(ns.Close(), s.pins().Remove(name)))
	}
	if s.t.Failed() {
		logs, _ := filepath.Glob(filepath.Join(s.dir, "*", "ovn-*.log"))
		for _, file := range logs {
			text, _ := os.ReadFile(file)
			lines := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return strings.Contains(line, "|INFO|") })
			s.t.Logf("%s:\n%s", file, strings.Join(lines, "\n"))
		}
	}
	assert.NoError(s.t, os.RemoveAll(s.dir))
}

func (s *Site) pins() netns.Dir { return netns.Dir(filepath.Join(s.dir, "namespaces")) }

func (s *Site) socket(place, name string) string {
	return "unix:" + filepath.Join(s.dir, place, name+".sock")
}

func (s *Site) makePlace(name string) {
	ns, err := s.pins().Ensure(name)
	require.NoError(s.t, err)
	s.places[name] = ns
	// The kernel also sees what arrives on a switch's ports, and must not answer.
	require.NoError(s.t, errors.Join(os.Mkdir(filepath.Join(s.dir, name), 0o700),
		ns.Sysctl("net/ipv6/conf/default/disable_ipv6", "1"), ns.Sysctl("net/ipv4/conf/all/arp_ignore", "1")))
}

func (s *Site) links(in *netns.Namespace, change func(*netlink.Handle) error) {
	h, err := in.Netlink(unix.NETLINK_ROUTE)
	require.NoError(s.t, err)
	defer h.Close()
	require.NoError(s.t, change(h))
}

func setUp(h *netlink.Handle, name string, addresses ...string) error {
	link, err := h.LinkByName(name)
	if err != nil {
		return err
	}
	for _, text := range addresses {
		address, _ := netlink.ParseAddr(text) // They are constants.
		address.Flags = unix.IFA_F_NODAD
		err = errors.Join(err, h.AddrReplace(link, address))
	}
	return errors.Join(err, h.LinkSetUp(link))
}

// routeOutside gives the outside a segment for the uplinks. It keeps its own address as its source.
func (s *Site) routeOutside() {
	require.NoError(s.t, s.rack.Links(cabling.Outside, func(h *netlink.Handle) error {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.HardwareAddr = "wan", net.HardwareAddr{0x02, 0x6d, 0x62, 0, 0, 0xff}
		err := errors.Join(h.LinkAdd(&netlink.Bridge{LinkAttrs: attrs}), setUp(h, "wan", uplink.Router+"/24", uplink.Router6+"/64"))
		for edge, own := range map[string]string{uplink.Address: cabling.OutsideAddress, uplink.Address6: cabling.OutsideAddress6} {
			via, _, _ := net.ParseCIDR(edge)
			err = errors.Join(err, h.RouteReplace(&netlink.Route{Gw: via, Src: net.ParseIP(own)}))
		}
		return err
	}))
}

// cable leads from a link of a machine to one of a place of the rack.
func (s *Site) cable(near *netns.Namespace, link, place, farLink string) {
	far, err := netns.OpenPath(s.rack.Path(place))
	require.NoError(s.t, err)
	defer far.Close()
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = link, farLink, netlink.NsFd(far.Fd())
	s.links(near, func(h *netlink.Handle) error { return errors.Join(h.LinkAdd(veth), setUp(h, link)) })
	// Open vSwitch does not finish a checksum that the sender has left to the card.
	require.NoError(s.t, errors.Join(far.FillInChecksums(farLink), far.Sysctl("net/ipv6/conf/"+farLink+"/disable_ipv6", "1")))
	require.NoError(s.t, s.rack.Links(place, func(h *netlink.Handle) error {
		end, err := h.LinkByName(farLink)
		if wan, _ := h.LinkByName("wan"); err == nil && place == cabling.Outside {
			err = h.LinkSetMaster(end, wan)
		}
		return errors.Join(err, setUp(h, farLink))
	}))
}

// SetLink plugs in or pulls a machine's cable: its trunk or its uplink.
func (s *Site) SetLink(machine, name string, up bool) {
	s.links(s.places[machine], func(h *netlink.Handle) error {
		link, err := h.LinkByName(name)
		if err != nil || up {
			return errors.Join(err, setUp(h, name))
		}
		return h.LinkSetDown(link)
	})
}

// Run runs one of OVN's programs on a machine, away from any OVN of the real one, and
// returns what it prints.
func (s *Site) Run(machine, program string, args ...string) string {
	s.t.Helper()
	if s.running[machine] == nil {
		processes, err := s.places[machine].NewProcesses("")
		require.NoError(s.t, err)
		s.running[machine] = processes
	}
	var out strings.Builder
	cmd := exec.Command(filepath.Join(s.installed, "bin", program), append([]string{"-vsyslog:off"}, args...)...)
	cmd.Stdout, cmd.Stderr = &out, &out
	cmd.Env = []string{"OVN_NB_DB=" + s.socket(Central, "nb"), "OVN_SB_DB=" + s.socket(Central, "sb")}
	for _, name := range []string{"OVS_RUNDIR", "OVS_LOGDIR", "OVS_DBDIR", "OVS_SYSCONFDIR", "OVN_RUNDIR", "OVN_LOGDIR", "OVN_SYSCONFDIR"} {
		cmd.Env = append(cmd.Env, name+"="+filepath.Join(s.dir, machine))
	}
	require.NoError(s.t, s.running[machine].Start(cmd))
	require.NoError(s.t, cmd.Wait(), "%s %s on %s: %s", program, args, machine, &out)
	return out.String()
}

// daemon returns once the program is ready.
func (s *Site) daemon(machine, name, program string, args ...string) {
	s.t.Helper()
	file := filepath.Join(s.dir, machine, name)
	s.Run(machine, program, append(args, "--detach", "--no-chdir", "-vconsole:off", "--pidfile="+file+".pid", "--overwrite-pidfile", "--log-file="+file+".log")...)
}

// ControlSocket is where ovs-appctl reaches a program.
func (s *Site) ControlSocket(machine, name string) string {
	pid, err := os.ReadFile(filepath.Join(s.dir, machine, name+".pid"))
	require.NoError(s.t, err)
	return filepath.Join(s.dir, machine, name+"."+strings.TrimSpace(string(pid))+".ctl")
}

// DropCachedFlows is the rack's, for the running gateways too.
func (s *Site) DropCachedFlows() {
	s.t.Helper()
	require.NoError(s.t, s.rack.DropCachedFlows(s.t.Context()))
	for _, gateway := range []string{Gateway1, Gateway2} {
		if s.running[gateway] != nil {
			s.Run(gateway, "ovs-appctl", "--target="+s.ControlSocket(gateway, "ovs-vswitchd"), "revalidator/purge")
		}
	}
}

// Cluster makes the northbound database a cluster, and gives the address of a follower.
func (s *Site) Cluster() string {
	file := func(name string) string { return filepath.Join(s.dir, Central, name+".db") }
	s.Kill(Central)
	s.Run(Central, "ovsdb-tool", "create-cluster", file("leader"), file("nb"), s.socket(Central, "raft-1"))
	require.NoError(s.t, os.Rename(file("leader"), file("nb")))
	s.Boot(Central)
	s.Run(Central, "ovsdb-tool", "join-cluster", file("follower"), "OVN_Northbound", s.socket(Central, "raft-2"), s.socket(Central, "raft-1"))
	s.serve(Central, "follower", "")
	return s.socket(Central, "follower")
}

// OutsideOnTrunk leads the outside into a VLAN of the switch, and has the settings use that.
func (s *Site) OutsideOnTrunk(vlan int) {
	leaf, err := netns.OpenPath(s.rack.Path(cabling.SwitchPlace))
	require.NoError(s.t, err)
	defer leaf.Close()
	s.cable(leaf, "upstream", cabling.Outside, "leaf")
	_, err = s.rack.Vsctl(s.t.Context(), cabling.SwitchPlace, "add-port", s.Settings.Switching.Switches[0].OVS.Bridge, "upstream", fmt.Sprint("tag=", vlan))
	require.NoError(s.t, err)
	s.Settings.Uplink.PhysicalNetwork, s.Settings.Uplink.VLAN = s.Settings.PhysicalNetwork, vlan
}

func (s *Site) serve(machine, name, schema string) {
	file := filepath.Join(s.dir, machine, name+".db")
	if _, err := os.Stat(file); err != nil {
		s.Run(machine, "ovsdb-tool", "create", file, filepath.Join(s.installed, "files/usr/share", schema+".ovsschema"))
	}
	s.daemon(machine, name, "ovsdb-server", file, "--remote=p"+s.socket(machine, name))
}

// setUpChassis is what its operator does once.
func (s *Site) setUpChassis(name, tunnelAddress string) {
	s.serve(name, "db", "openvswitch/vswitch")
	commands := fmt.Sprintf(`--no-wait init
		-- add-br br-trunk -- set bridge br-trunk datapath_type=netdev -- add-port br-trunk trunk -- set port br-trunk tag=%d
		-- set open . external_ids:system-id=%s external_ids:ovn-remote=%s external_ids:ovn-bridge-datapath-type=netdev
		external_ids:ovn-encap-type=geneve external_ids:ovn-encap-ip=%s`, tunnelVLAN, name, s.socket(Central, "sb"), tunnelAddress)
	if name != Witness {
		commands += ` external_ids:ovn-bridge-mappings="tenants:br-trunk,outside:br-out"
			-- add-br br-out -- set bridge br-out datapath_type=netdev -- add-port br-out uplink`
	}
	s.Run(name, "ovs-vsctl", strings.Fields(commands)...)
	s.startChassis(name)
}

func (s *Site) startChassis(name string) {
	s.daemon(name, "ovs-vswitchd", "ovs-vswitchd", "--disable-system")
	// A tunnel in user space must start at an address of a bridge's own port.
	address := strings.Trim(s.Run(name, "ovs-vsctl", "get", "open", ".", "external_ids:ovn-encap-ip"), "\"\n")
	s.links(s.places[name], func(h *netlink.Handle) error { return setUp(h, "br-trunk", address+"/24") })
	s.daemon(name, "ovn-controller", "ovn-controller")
}

// Boot starts a machine's programs after Kill.
func (s *Site) Boot(machine string) {
	if machine != Central {
		s.serve(machine, "db", "openvswitch/vswitch")
		s.startChassis(machine)
		return
	}
	s.serve(Central, "nb", "ovn/ovn-nb")
	s.serve(Central, "sb", "ovn/ovn-sb")
	s.daemon(Central, "ovn-northd", "ovn-northd")
	s.Run(Central, "ovn-nbctl", "--timeout=120", "--wait=sb", "sync")
}

// Kill ends all of a machine's programs without warning. Its cables keep their links.
func (s *Site) Kill(machine string) {
	s.running[machine].Kill()
	delete(s.running, machine)
}

// Active gives the gateway that carries the traffic, or nothing.
func (s *Site) Active() string {
	id := strings.TrimSpace(s.Run(Central, "ovn-sbctl", "--bare", "--columns=chassis", "find", "port_binding", "logical_port=cr-metalbus-uplink"))
	if id == "" {
		return ""
	}
	return strings.TrimSpace(s.Run(Central, "ovn-sbctl", "--bare", "--columns=name", "list", "chassis", id))
}

// North runs talk on the northbound database.
func (s *Site) North(talk func(*ovsdb.Conn) error) {
	s.t.Helper()
	server, err := ovsdb.ParseAddress(s.socket(Central, "nb"))
	require.NoError(s.t, err)
	require.NoError(s.t, ovsdb.Session(s.t.Context(), server, "OVN_Northbound", talk))
}

// Facts describes every row of the northbound database, as "TABLE COLUMNS". What OVN
// itself writes there is left out.
func (s *Site) Facts() (facts []string) {
	s.North(func(c *ovsdb.Conn) error {
		var schema struct{ Tables map[string]any }
		err := c.Call("get_schema", []any{"OVN_Northbound"}, &schema)
		delete(schema.Tables, "NB_Global")
		for table := range schema.Tables {
			found, err := ovsdb.Transact[map[string]any](c, ovsdb.Op{"op": "select", "table": table, "where": ovsdb.EveryRow})
			if err != nil {
				return err
			}
			for _, columns := range found[0] {
				for _, name := range []string{"_version", "up", "tag", "status"} {
					delete(columns, name)
				}
				facts = append(facts, fmt.Sprint(table, " ", columns))
			}
		}
		return err
	})
	slices.Sort(facts)
	return facts
}
