//go:build real

package console

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestARuleOpensNoMoreThanWasTypedAndSaysWhatItOpens(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	rules := []api.Rule{{Protocol: "udp", FromGroup: "web", Description: markup}, {Protocol: "icmp"}}
	r.Apply(
		site.Named("lab", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.8.0.0/16", IPv6CIDR: "fd00:8::/48"}}),
		site.Named("web", &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "lab", Ingress: rules}}),
	)
	group := func() *api.SecurityGroup { return site.Get[*api.SecurityGroup](r.User, "web") }
	b := r.tenant()
	b.click("nav a", "Security groups")
	b.click(row(group())+" button", "Edit")
	for _, port := range []string{" ", "0", "-1", "80-90", "80,443", strings.Repeat("9", 400), markup} {
		b.click(`dialog [data-key="spec.ingress"] button`, "Add rule")
		b.fill("Port", port)
		b.click("dialog "+submit, "")
		b.sees("dialog [data-key=portFrom] .error", "Port")
		b.click("dialog button", "Remove rule 3")
	}
	b.click(`dialog [data-key="spec.ingress"] button`, "Add rule")
	b.fill("Port", " 443 ")
	b.confirm()
	rules = append(rules, api.Rule{Protocol: "tcp", PortFrom: 443, PortTo: 443})
	assert.Equal(t, rules, group().Spec.Ingress)

	b.sees(row(group()), "TCP 443 from anywhere over IPv4, and fd00:8::/48")
	b.click(row(group())+" button", "Edit")
	narrowed := group()
	narrowed.Spec.Ingress = rules[2:]
	r.Apply(narrowed)
	b.lacks(row(group()), "ICMP")
	b.fill("Port", "80")
	b.click("dialog "+submit, "")
	b.sees("dialog", "changed meanwhile")
	assert.Equal(t, rules[2:], group().Spec.Ingress)
}

func TestFormsKeepWhatTheyDoNotShowAndSendNothingThatWasHiddenAgain(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	r.Apply(
		site.Named("lab", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.8.0.0/16"}}),
		site.Named("front", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "lab", IPv4CIDR: "10.8.1.0/24"}}),
		site.Named("back", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "lab", IPv4CIDR: "10.8.2.0/24"}}),
		site.Instance("db", func(spec *api.InstanceSpec) {
			spec.HostType, spec.UserData, spec.NetworkData, spec.DeletionProtection = "gpu", "#cloud-config\n", `{"links": [], "networks": []}`, new(true)
			spec.NetworkAttachments = []api.NetworkAttachment{
				{Subnet: "default", Interface: "eth3"}, {Subnet: "front", Interface: "bond0", Bond: &api.Bond{}, Primary: true},
				{Subnet: "back", Interface: "eth2", Tagged: true, Address: "10.8.2.9"},
			}
		}),
	)
	want := r.instance("db").Spec
	b := r.tenant()
	b.click("main a", "db")
	b.click("main button", "Edit network")
	b.click("dialog button", "Remove subnet 1")
	b.confirm()
	want.NetworkAttachments = want.NetworkAttachments[1:]
	assert.Equal(t, want, r.instance("db").Spec)

	b.lacks("[aria-label=Network] [data-key=Subnet]", "default")
	b.click("main button", "Settings")
	b.sees(`dialog [data-key="spec.expiresAt"]`, "disks are then wiped")
	b.tick("Let a repair move it to another host")
	b.confirm()
	want.AllowReplace = true
	assert.Equal(t, want, r.instance("db").Spec)

	b.click("main a", "Create one of another type")
	b.fill("Name", "like")
	b.fill("Host type", "small")
	b.click("form button", "Remove subnet 2")
	b.fill("Address", "10.8.1.9")
	b.tick("With a VLAN tag")
	b.tick("Choose the port, a bond, a VLAN tag or the address")
	b.click(submit, "Create")
	b.sees("h1", "like")
	want.HostType, want.AllowReplace, want.NetworkAttachments = "small", false, []api.NetworkAttachment{{Subnet: "front", Primary: true}}
	assert.Equal(t, want, r.instance("like").Spec)
}

func TestOpeningAPortNamesTheOtherInstancesThatItOpens(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	r.Up(site.Instance("web"))
	b := r.tenant()
	b.click("main a", "web")
	b.click("main button", "Open a port")
	b.sees("dialog", "this instance alone")
	b.confirm()
	r.Apply(site.Instance("copy", func(spec *api.InstanceSpec) { spec.NetworkAttachments = r.instance("web").Spec.NetworkAttachments }))
	b.click("nav a", "Instances")
	b.sees("main a", "copy")
	b.click("main a", "web")
	b.click("main button", "Open a port")
	b.sees("dialog", "also to copy")
}
