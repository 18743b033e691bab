//go:build real

package console

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// The rack's hosts have no sshd, so a web server listens on their port 22.
func TestPort22AnswersFromOutsideOnceTheConsoleHasOpenedIt(t *testing.T) {
	t.Parallel()
	d := site.SpawnDev(t, t.TempDir(), "--instant", "--hosts", "2")
	user, b := site.Login(t, d.Tenant), signedIn(t, d.Tenant)
	at := func(place string, command ...string) []string {
		return append([]string{"sim", "exec", "--context", d.OperatorFile, place, "--"}, command...)
	}
	create := func(name string, ticks ...string) (answers func() bool) {
		b.visit("#/create", "Create instance")
		b.fill("Name", name)
		b.fill("Host type", "small")
		b.fill("Image", "debian-13")
		b.fill("SSH keys", publicKey)
		for _, label := range ticks {
			b.tick(label)
		}
		b.click(submit, "Create")
		b.sees(".title", "Ready")
		status, dir := site.Get[*api.Instance](user, name).Status, t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "index.html"), []byte(name), 0o644))
		site.Spawn(t, site.Binary(t), at(status.Host.Name, "busybox", "httpd", "-f", "-p", "22", "-h", dir)...)
		fetches := func(place, address string) bool {
			page, _ := site.Command(t, site.Binary(t), at(place, "timeout", "2", "busybox", "wget", "-Y", "off", "-qO-", "http://"+address+":22")...).Output()
			return string(page) == name
		}
		require.Eventually(t, func() bool { return fetches(status.Host.Name, status.PrimaryAddress) }, site.Patience, 100*time.Millisecond)
		return func() bool { return fetches("outside", status.ExternalAddress) }
	}

	answers := create("open", "Give it an external address")
	b.sees("[aria-label=Network]", "TCP 22 from anywhere")
	require.Eventually(t, answers, site.Patience, 100*time.Millisecond)

	answers = create("closed", "Give it an external address", "Let SSH in from anywhere")
	b.sees(alert, "No port is open")
	assert.False(t, answers())
	b.act(alert+" button", "Open a port")
	b.lacks(alert, "")
	require.Eventually(t, answers, site.Patience, 100*time.Millisecond)
}

func TestHeldAddressesAndMistypedNetworksAreShownAndAnAddressCanBeMoved(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 3})
	apply, output := cli.Command(), &bytes.Buffer{}
	apply.SetArgs([]string{"apply", "-f", "../../examples/two-tier", "--wait", "--context", filepath.Join(r.Dir, "context.json")})
	apply.SetOut(output)
	require.NoError(t, apply.ExecuteContext(t.Context()), "%s", output)
	held := site.Get[*api.ExternalIP](r.User, "shop-web")
	r.Down(r.instance("shop-web"))
	r.Apply(
		site.Named("lost", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "shopp", IPv4CIDR: "10.20.9.0/24"}}),
		site.Named("egress", &api.ExternalIP{}), site.Named("out", &api.NATGateway{Spec: api.NATGatewaySpec{VirtualNetwork: "shoppe", ExternalIP: "egress"}}),
		site.Instance("stray", func(spec *api.InstanceSpec) { spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "shop-wbe"}} }),
	)
	b := r.tenant()
	b.click("nav a", "Networks")
	b.sees(".unused", "shop-web, held"+held.Status.Address)
	for _, mistake := range []string{`"shopp"`, `"shoppe"`, "the subnet shop-wbe, which does not exist"} {
		b.sees(".strays li", mistake)
	}

	b.click(".strays a", "stray")
	b.sees(alert, "shop-wbe")
	b.act(alert+" button", "Edit network", "Subnet", "shop-web")
	b.sees(".title", "Ready")

	r.Up(site.Instance("green"))
	b.click("nav a", "Addresses")
	b.sees(row(held), "Held for shop-web, which does not exist")
	for _, name := range []string{"green", "shop-db"} {
		b.act(row(held)+" button", "Move", "Instance", name)
		site.Await(r.User, name, func(i *api.Instance) bool { return i.Status.ExternalAddress == held.Status.Address })
		b.until(script(`document.querySelector(%s).textContent === %s`, row(held)+` [data-column="Leads to"]`, name))
	}
	site.Await(r.User, "green", func(i *api.Instance) bool { return i.Status.ExternalAddress == "" })
	b.act(row(held)+" button", "Detach")
	b.sees(row(held), "Held, and unused")

	b.act(".heading button", "Hold an address", "Name", "spare")
	spare := site.Get[*api.ExternalIP](r.User, "spare")
	b.act(row(spare)+" button", "Attach", "Use", "out", "Network", "default")
	b.sees(row(spare), "NAT for network default")
	b.act(row(spare)+" button", "Release")
	b.lacks(row(spare), "")
}

func TestTenantBuildsANetworkWithIPv6RulesABondAndATag(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	b := r.tenant()
	b.click("nav a", "Networks")
	b.act(".heading button", "Create network", "Name", "lab", "IPv4 range", "10.8.0.0/16", "IPv6 range", "fd00:8::/48")
	b.act(".heading button", "Create subnet", "Name", "front", "Network", "lab", "IPv4 range", "10.8.1.0/24", "IPv6 range", "auto")
	b.act(".heading button", "Create subnet", "Name", "back", "Network", "lab", "IPv4 range", "10.8.2.0/24")
	b.act(row(site.Get[*api.Subnet](r.User, "back"))+" button", "Edit", "IPv6 range", "fd00:8:0:2::/64")
	b.sees(".node[data-kind=Subnet]", "fd00:8:0:2::/64")

	b.click("nav a", "Security groups")
	b.click(".heading button", "Create group")
	b.fill("Name", "db")
	b.fill("Network", "lab")
	addRule := func(values ...string) {
		b.click(`dialog [data-key="spec.ingress"] button`, "Add rule")
		b.fillAll(values)
	}
	addRule("Port", "80")
	addRule("Port", "five", "From group", "db", "Description", "replication")
	b.click("dialog "+submit, "")
	b.sees("dialog .entry + .entry [data-key=portFrom] .error", "Port")
	b.fill("Port", "5432")
	b.confirm()
	db := site.Get[*api.SecurityGroup](r.User, "db")
	b.sees(row(db), "TCP 5432 from group db (replication)")
	b.click(row(db)+" button", "Edit")
	b.click("dialog button", "Remove rule 1")
	b.fill("Port", "5431")
	addRule("Port", "7", "Protocol", "icmp", "From range", "fd00:8::/48")
	b.confirm()
	assert.Equal(t, []api.Rule{
		{Protocol: "tcp", PortFrom: 5431, PortTo: 5431, FromGroup: "db", Description: "replication"}, {Protocol: "icmp", CIDR: "fd00:8::/48"},
	}, site.Get[*api.SecurityGroup](r.User, "db").Spec.Ingress)

	b.visit("#/create", "Create instance")
	b.fill("Name", "db")
	b.fill("Host type", "small")
	b.fill("Image", "debian-13")
	b.fill("Subnet", "front")
	b.tick("db")
	b.tick("Choose the port, a bond, a VLAN tag or the address")
	b.fill("Or a bond of", "eth1, eth2")
	b.fill("Bond mode", "active-backup")
	b.click(submit, "Create")
	b.sees(".title", "Ready")
	b.click("main button", "Edit network")
	b.click("dialog button", "Add subnet")
	b.fill("Subnet", "back")
	b.tick("With a VLAN tag")
	b.confirm()
	ports := site.Await(r.User, "db", func(i *api.Instance) bool {
		return len(i.Status.NetworkAttachments) == 2 && i.Status.NetworkAttachments[1].IPv6Address != ""
	}).Status.NetworkAttachments
	assert.Equal(t, []string{"db"}, r.instance("db").Spec.NetworkAttachments[0].SecurityGroups)
	require.NotEmpty(t, ports[0].DNSName)
	for _, text := range []string{"bond (active-backup)", "VLAN ", ports[0].DNSName, ports[1].IPv6Address, "set it up in the system"} {
		b.sees("[aria-label=Network]", text)
	}
}
