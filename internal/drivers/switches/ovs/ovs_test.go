//go:build real

package ovs

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

const poll = 10 * time.Millisecond

// database is a real ovsdb-server with bridge br0 and port p1, but no
// ovs-vswitchd: the test decides when a change is in force.
type database struct {
	*testing.T
	dir  string
	stop func()
}

func newDatabase(t *testing.T) *database {
	t.Parallel()
	dir, err := os.MkdirTemp("", "ovs") // short, for the sockets
	require.NoError(t, err)
	d := &database{T: t, dir: dir, stop: func() {}}
	t.Cleanup(func() {
		d.stop()
		os.RemoveAll(dir)
	})
	require.NoError(t, d.command("ovsdb-tool", "create").Run())
	d.start()
	d.vsctl("init -- add-br br0 -- add-port br0 p1 -- add-br br1 -- add-port br1 p2 tag=7 -- add-bond br0 bond p3 p4")
	return d
}

func (d *database) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "OVS_RUNDIR="+d.dir, "OVS_DBDIR="+d.dir, "OVS_LOGDIR="+d.dir)
	return cmd
}

func (d *database) start() {
	server := d.command("ovsdb-server", "--remote=punix:db.sock", "--remote=db:Open_vSwitch,Open_vSwitch,manager_options", "--log-file", "-vjsonrpc:file:dbg", "-vsyslog:off")
	require.NoError(d, server.Start())
	d.stop = func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
	require.Eventually(d, func() bool {
		socket, err := net.Dial("unix", filepath.Join(d.dir, "db.sock"))
		return err == nil && socket.Close() == nil
	}, patience, poll)
}

func (d *database) vsctl(args string) string {
	out, err := d.command("ovs-vsctl", strings.Fields("--no-wait -vsyslog:off "+args)...).CombinedOutput()
	require.NoError(d, err, "%s", out)
	return strings.TrimSpace(string(out))
}

// logged waits for a line in the server's log, and returns its submatches.
func (d *database) logged(pattern string) (match []string) {
	require.Eventually(d, func() bool {
		log, _ := os.ReadFile(filepath.Join(d.dir, "ovsdb-server.log"))
		match = regexp.MustCompile(pattern).FindStringSubmatch(string(log))
		return match != nil
	}, patience, poll, pattern)
	return match
}

func (d *database) bridge(address string) *Switch {
	if address == "" {
		address = "unix:" + filepath.Join(d.dir, "db.sock")
	}
	s, err := NewSwitch(Settings{OVSDB: address, Bridge: "br0"}, 4000)
	require.NoError(d, err)
	return s
}

func (d *database) apply() {
	d.vsctl("set Open_vSwitch . cur_cfg=" + d.vsctl("get Open_vSwitch . next_cfg"))
}

// applyAndSettle lets the change of p1 through, and then the write that has the switch forget its MACs again.
func (d *database) applyAndSettle(done <-chan error) {
	require.Empty(d, done)
	require.Equal(d, `{qinq-ethtype="802.1q"}`, d.vsctl("get port p1 other_config"))
	d.apply()
	require.Eventually(d, func() bool { return d.vsctl("get port p1 other_config") == "{}" }, patience, poll)
	require.Empty(d, done)
	d.apply()
	require.NoError(d, <-done)
}

var onSubnet = fabric.Access{VLAN: 100, HostID: "host", SubnetID: "subnet"}

func TestACallAnswersProbesUntilItsChangeIsInForce(t *testing.T) {
	d := newDatabase(t)
	d.vsctl(`--id=@m create Manager target="ptcp:0:127.0.0.1" inactivity_probe=1000 -- set Open_vSwitch . manager_options=@m`)
	s := d.bridge("tcp:127.0.0.1:" + d.logged(`listening on port (\d+)`)[1])
	done := make(chan error, 1)
	go func() { done <- s.SetPort(t.Context(), "p1", onSubnet) }()

	d.logged(`(?s)"cur_cfg"\].*tcp:\S+ received reply, result=\[\], id="echo"`)
	assert.Equal(t, "100", d.vsctl("get port p1 tag"))
	d.applyAndSettle(done)
}

func TestARepeatedCallOnlyFinishesTheFirst(t *testing.T) {
	d := newDatabase(t)
	s := d.bridge("")
	ctx, giveUp := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- s.SetPort(ctx, "p1", onSubnet) }()
	d.logged(`"until":"!="`)
	giveUp()
	require.ErrorContains(t, <-done, "is ovs-vswitchd running?")
	written := d.vsctl("get Open_vSwitch . next_cfg")

	go func() { done <- s.SetPort(t.Context(), "p1", onSubnet) }()
	d.logged(`(?s)"until":"!=".*"until":"!="`)
	assert.Equal(t, written, d.vsctl("get Open_vSwitch . next_cfg"))
	d.applyAndSettle(done)

	written = d.vsctl("get Open_vSwitch . next_cfg")
	require.NoError(t, s.SetPort(t.Context(), "p1", onSubnet))
	assert.Equal(t, written, d.vsctl("get Open_vSwitch . next_cfg"))
}

func TestAWriteThatWasOvertakenFails(t *testing.T) {
	d := newDatabase(t)
	s := d.bridge("")
	// The later call finds nothing to write, so only the lock can stop the earlier.
	d.vsctl("set port p1 vlan_mode=access tag=4000 protected=true")
	err := s.session(t.Context(), func(c *ovsdb.Conn) error {
		return s.change(c, []string{"p1"}, ovsdb.Where("name", "p1"), func(found ports) ([]ovsdb.Op, error) {
			p := found[0]
			return access{vlan: 100}.update(p), s.SetPort(t.Context(), "p1", fabric.Access{HostID: "host"})
		})
	})
	assert.ErrorContains(t, err, "not owner")
	assert.Equal(t, "4000", d.vsctl("get port p1 tag"))
}

func TestAPortThatKeepsChangingIsNotOverwritten(t *testing.T) {
	d := newDatabase(t)
	s := d.bridge("")
	err := s.session(t.Context(), func(c *ovsdb.Conn) error {
		return s.change(c, []string{"p1"}, ovsdb.Where("name", "p1"), func(found ports) ([]ovsdb.Op, error) {
			p := found[0]
			d.vsctl("set port p1 external_ids:seen=" + p.Version[1])
			return access{vlan: 100}.update(p), nil
		})
	})
	assert.ErrorIs(t, err, ovsdb.ErrChanged)
	assert.Equal(t, "[]", d.vsctl("get port p1 tag"))
}

func TestOnlyAHostsOwnPortsOfTheBridgeAreSet(t *testing.T) {
	d := newDatabase(t)
	s := d.bridge("")
	assert.ErrorContains(t, s.SetPort(t.Context(), "p2", onSubnet), "on another bridge")
	assert.ErrorContains(t, s.SetPort(t.Context(), "bond", onSubnet), "it is a bond")
	assert.ErrorContains(t, s.SetPort(t.Context(), "p3", onSubnet), "with p4, which is not the host's")
	assert.ErrorIs(t, s.SetPort(t.Context(), "p9", onSubnet), ErrNoPort)
	ports, err := s.Ports(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, []fabric.SwitchPort{{Name: "br0"}, {Name: "p1"}, {Name: "p3", Bond: []string{"p3", "p4"}}, {Name: "p4", Bond: []string{"p3", "p4"}}}, ports)
}

func TestARestartedServerIsReachedAgain(t *testing.T) {
	d := newDatabase(t)
	s := d.bridge("")
	_, err := s.Port(t.Context(), "p1")
	require.NoError(t, err)
	d.stop()
	_, err = s.Port(t.Context(), "p1")
	require.ErrorContains(t, err, "reach OVSDB")
	d.start()
	_, err = s.Port(t.Context(), "p1")
	assert.NoError(t, err)
}

func TestSocketInADeepFolderIsReached(t *testing.T) {
	d := newDatabase(t)
	deep := filepath.Join(d.dir, strings.Repeat("x", 108))
	require.NoError(t, os.Symlink(d.dir, deep))
	_, err := d.bridge("unix:"+filepath.Join(deep, "db.sock")).Port(t.Context(), "p1")
	assert.NoError(t, err)
}

func TestOverTLSOnlyAServerThatTheCAHasSignedIsTrusted(t *testing.T) {
	d := newDatabase(t)
	pki := d.command("sh", "-ec", `pki="ovs-pki --dir=pki --log=pki.log --batch"
		$pki init; $pki req+sign server switch; $pki req+sign client controller
		ovsdb-tool create tls.db
		exec ovsdb-server tls.db --remote=pssl:0:127.0.0.1 --log-file -vsyslog:off -p server-privkey.pem -c server-cert.pem -C pki/controllerca/cacert.pem`)
	d.stop()
	pki.Dir = d.dir
	require.NoError(t, pki.Start())
	d.stop = func() {
		_ = pki.Process.Kill()
		_ = pki.Wait()
	}
	address := "ssl:127.0.0.1:" + d.logged(`listening on port (\d+)`)[1]
	read := func(ca string) error {
		files := ovsdb.TLS{CAFile: d.dir + "/pki/" + ca + "/cacert.pem", CertFile: d.dir + "/client-cert.pem", KeyFile: d.dir + "/client-privkey.pem"}
		server, err := files.ParseAddress(address)
		require.NoError(t, err)
		return ovsdb.Session(t.Context(), server, "Open_vSwitch", func(c *ovsdb.Conn) error { return c.Write(ovsdb.Absent("Bridge", ovsdb.EveryRow)) })
	}
	assert.NoError(t, read("switchca"))
	assert.ErrorContains(t, read("controllerca"), "unknown authority")
}
