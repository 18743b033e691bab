//go:build machines

package machines

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

const (
	dualStack = `
{kind: VirtualNetwork, metadata: {name: lab}, spec: {ipv4CIDR: 10.10.0.0/16, ipv6CIDR: auto}}
---
{kind: Subnet, metadata: {name: front}, spec: {virtualNetwork: lab, ipv4CIDR: 10.10.0.0/24, ipv6CIDR: auto}}
---
{kind: Subnet, metadata: {name: back}, spec: {virtualNetwork: lab, ipv4CIDR: 10.10.1.0/24, ipv6CIDR: auto}}
---
{kind: SecurityGroup, metadata: {name: login}, spec: {virtualNetwork: lab, ingress: [
  {protocol: tcp, portFrom: 22, portTo: 22, cidr: 0.0.0.0/0}, {protocol: tcp, portFrom: 22, portTo: 22, cidr: "::/0"}]}}
---
{kind: SecurityGroup, metadata: {name: peers}, spec: {virtualNetwork: lab, ingress: [{protocol: icmp, fromGroup: peers}]}}
`
	bonded = `{kind: Instance, metadata: {name: %s}, spec: {hostType: small, image: {url: %q, checksum: %q}, sshKeys: [%q], %s}}`
	// web-1 names no port, and gets its host's port group.
	webLinks = `autoExternalIP: true, networkAttachments: [
		{subnet: front, primary: true, securityGroups: [login]}, {subnet: back, tagged: true, securityGroups: [peers]}]`
	neighbourLinks = `networkAttachments: [{subnet: back, tagged: true, bond: {mode: active-backup}, securityGroups: [peers]}]`
)

func TestABondedServerIsImagedOutlivesEitherCableAndIsWiped(t *testing.T) {
	t.Parallel()
	r := start(t, "bond", "bios", "RIG_BOOT_SWITCH=1", "RIG_BOOT_HOSTS=2", "RIG_BOOT_SERIAL=1")
	var web, neighbour []api.AttachmentStatus
	require.True(t, r.step("two servers with bonds are imaged and boot", func() {
		r.apply(dualStack)
		r.must("operator", "host", "cordon", otherHost)
		r.request("web-1", webLinks)
		r.await("a host", func() bool { return r.instance().Status.Host != nil })
		r.must("operator", "host", "uncordon", otherHost)
		r.request("db-1", neighbourLinks)
		web, neighbour = r.awaitReady("web-1").NetworkAttachments, r.awaitReady("db-1").NetworkAttachments
		r.address, r.mark = r.instance().Status.ExternalAddress, rand.Text()
		r.login("echo " + r.mark + " >/mark; dd if=/mark of=/dev/vdb bs=1M seek=16 status=none; sync")
		r.awaitMembers("a", "b")
		assert.Equal(r.t, "802.3ad 4\n2", r.login("cd /sys/class/net/bond0/bonding; cat mode ad_num_ports"))
	}))
	// reachNeighbour goes over the tagged subnet, in both families.
	reachNeighbour := func() {
		for family, address := range map[string]string{"-4": neighbour[0].Address, "-6": neighbour[0].IPv6Address} {
			assert.Contains(r.t, r.login(fmt.Sprintf("ping %s -n -c 1 -w 60 -I bond0.%d db-1", family, web[1].VLAN)), "bytes from "+address+":")
		}
	}
	r.step("the neighbour is found by name", func() {
		assert.Equal(r.t, "db-1.lab.internal", neighbour[0].DNSName)
		reachNeighbour()
		for _, address := range []string{neighbour[0].Address, neighbour[0].IPv6Address} {
			assert.Equal(r.t, []string{address, "db-1.lab.internal"}, strings.Fields(r.login("getent hosts "+address)))
		}
	})
	r.step("open logins over IPv4 and IPv6 outlive either cable", func() {
		sessions := []func(){r.session(r.address), r.session(web[0].IPv6Address)}
		for pulled, left := range map[string]string{"a": "b", "b": "a"} {
			for _, name := range []string{host, otherHost} {
				r.must("set", name, `{"pulled": "`+pulled+`"}`)
			}
			r.awaitMembers(left)
			for _, answers := range sessions {
				answers()
			}
			reachNeighbour()
			for _, name := range []string{host, otherHost} {
				r.must("set", name, `{"pulled": ""}`)
			}
			r.awaitMembers("a", "b")
		}
	})
	r.step("the rescue system comes up on the bond", func() {
		r.must("tenant", "stop", "db-1", "--force")
		r.must("tenant", "rescue", "web-1", "--wait")
		r.awaitMembers("a", "b")
		for _, address := range []string{r.address, web[0].IPv6Address} {
			r.await("a login at "+address, func() bool { name, _ := r.try("ssh", "root@"+address, "uname -n"); return name == "rescue" })
		}
		r.await("the tagged subnet's lease", func() bool {
			return strings.Contains(r.must("ssh", "root@"+r.address, "ip -4 address show type vlan"), web[1].Address+"/")
		})
	})
	r.step("a deletion erases both disks over one member", func() {
		require.Equal(r.t, []bool{true, true}, r.marked())
		r.must("tenant", "delete", "instance", "web-1", "--wait")
		r.expectErased()
		assert.Equal(r.t, "10\n4094", r.must("switch", "ovs-vsctl", "get", "port", "swp1a", "tag", "--", "get", "port", "swp1b", "tag"))
	})
}

func (r *rig) request(name, links string) {
	key := strings.TrimSpace(string(r.read("key.pub")))
	manifest := fmt.Appendf(nil, bonded, name, images+"debian.netplan.qcow2", images+"SHA256SUMS", key, strings.ReplaceAll(links, "\t", " "))
	require.NoError(r.t, os.WriteFile(r.path(name+".yaml"), manifest, 0o600))
	r.must("tenant", "apply", "-f", r.path(name+".yaml"))
}

// awaitReady also waits for every attachment's address.
func (r *rig) awaitReady(name string) (status api.InstanceStatus) {
	r.await(name+" to be ready", func() bool {
		status = fetch[*api.Instance](r, "instance", name).Status
		require.Empty(r.t, status.Attempts.Failures)
		return status.Phase == api.PhaseReady && !slices.ContainsFunc(status.NetworkAttachments, func(a api.AttachmentStatus) bool { return a.Address == "" })
	})
	return status
}

// awaitMembers waits until the switch has agreed on LACP with the first host, and uses only these cables.
func (r *rig) awaitMembers(cables ...string) {
	r.t.Helper()
	enabled := regexp.MustCompile(`(?m)^(?:member|slave) swp1(.): enabled`)
	r.await(fmt.Sprint("LACP on the cables ", cables), func() bool {
		shown := r.must("switch", "ovs-appctl", "bond/show")
		var inUse []string
		for _, match := range enabled.FindAllStringSubmatch(shown, -1) {
			inUse = append(inUse, match[1])
		}
		return strings.Contains(shown, "lacp_status: negotiated") && slices.Equal(inUse, cables)
	})
}

// session logs in until the step ends, and returns a function that requires that very connection to answer.
func (r *rig) session(address string) (answers func()) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	cmd := exec.CommandContext(ctx, "../rig/boot/rig", "ssh", address, "cat")
	cmd.Env, cmd.Stderr, cmd.WaitDelay = r.env, r.t.Output(), time.Second
	typed, err := cmd.StdinPipe()
	require.NoError(r.t, err)
	printed, err := cmd.StdoutPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, cmd.Start())
	r.t.Cleanup(func() { cancel(); _ = cmd.Wait() }) // It is killed.
	lines := bufio.NewScanner(printed)
	answers = func() {
		word := rand.Text()
		_, err := fmt.Fprintln(typed, word)
		require.NoError(r.t, err)
		require.True(r.t, lines.Scan(), "the login at %s has ended", address)
		assert.Equal(r.t, word, lines.Text())
	}
	answers()
	return answers
}
