//go:build real

package console

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of every page, in both themes and at both widths")

func (b *tab) prefer(theme string) {
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
		})
		return err
	}))
}

const background = "getComputedStyle(document.body).backgroundColor"

// inspect checks the current page at each width and in each theme.
func (b *tab) inspect(name string) {
	b.t.Helper()
	for device, width := range map[string]int64{"laptop": 1280, "phone": 375} {
		b.do(chromedp.EmulateViewport(width, 760))
		b.until(script("innerWidth === %s", width))
		assert.Empty(b.t, eval[[]string](b, `[...document.querySelectorAll("body *")]
			.filter((e) => e.getBoundingClientRect().right > innerWidth).map((e) => e.outerHTML.slice(0, 80))`), "%s is wider than a %s", name, device)
		if *screenshots == "" {
			continue
		}
		// Racks out of sight are not drawn.
		b.do(chromedp.EmulateViewport(width, eval[int64](b, `document.querySelector("dialog") ? innerHeight : document.documentElement.scrollHeight`)))
		for _, theme := range []string{"dark", "light"} {
			b.prefer(theme)
			eval[bool](b, "new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(() => drawn(true))))")
			picture := run(b, chromedp.FullScreenshot(100))
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%s.png", name, theme, device)), picture, 0o644))
		}
	}
}

// furnish gives the rack something of everything that the console draws, and returns the quarantined host.
func furnish(r *rack) string {
	quarantined, long := r.quarantine(), strings.Repeat("w", 63)
	r.Apply(
		site.Named(long, &api.ExternalIP{}), site.Named(long, &api.Member{Spec: api.MemberSpec{Role: api.RoleViewer, Group: long + long}}),
		site.Named(long, &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: long}}),
		site.Named("storage", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.8.0.0/16", IPv6CIDR: "fd00:8::/48"}}),
		site.Named("replication", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "storage", IPv4CIDR: "10.8.1.0/24", IPv6CIDR: api.IPv6Auto}}),
		site.Named("lost", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "storge", IPv4CIDR: "10.8.2.0/24"}}),
		site.Named("db", &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "storage", Ingress: []api.Rule{
			{Protocol: "tcp", PortFrom: 5432, PortTo: 5432, FromGroup: "db", Description: "replication"}, {Protocol: "icmp"},
		}}}),
		site.Named("egress", &api.ExternalIP{}), site.Named("spare", &api.ExternalIP{}),
		site.Named("out", &api.NATGateway{Spec: api.NATGatewaySpec{VirtualNetwork: "storage", ExternalIP: "egress"}}),
		site.Named("ann", &api.Member{Spec: api.MemberSpec{Role: api.RoleEditor, Email: "ann@example.com"}}),
		site.Instance("trainer", func(spec *api.InstanceSpec) { spec.HostType = "gpu" }),
	)
	web := site.Instance("web-1", withExternalAddress)
	web.Metadata.Labels, web.Metadata.Annotations = map[string]string{"tier": "web"}, map[string]string{"note": markup}
	r.health(r.Up(web).Status.Host.Name, "Critical")
	r.health(r.Up(site.Instance("db-1", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "replication", SecurityGroups: []string{"db"}}}
	})).Status.Host.Name, hardware.HealthLost)
	r.Reach(r.Apply(site.Named("batch", &api.InstancePool{Spec: api.InstancePoolSpec{
		HostSets: []api.HostSet{{HostType: "small", Replicas: 3}}, Instance: api.InstanceSpec{Image: &api.Image{Name: "debian-13"}},
	}})))
	r.health("host-45", "Warning")
	r.Admin.Apply(
		site.Named("host-50", &api.Host{Spec: api.HostSpec{Cordoned: new(true)}}),
		site.Named("host-51", &api.Host{Spec: api.HostSpec{Maintenance: &api.Maintenance{Reason: "power work"}}}),
		site.Named("launch", &api.Reservation{Spec: api.ReservationSpec{Tenant: "demo", HostType: "small", Count: 8}}),
	)
	return quarantined
}

// view is a page, with a text that shows that it has loaded, and the button of a dialog that is looked at too.
type view struct{ name, address, text, dialog string }

func (b *tab) inspectAll(views []view) {
	b.t.Helper()
	for _, v := range views {
		b.until(script("location.hash = %s", v.address))
		b.sees("main", v.text)
		b.inspect(v.name)
		if v.dialog != "" {
			b.click("main button", v.dialog)
			b.inspect(v.name + "-dialog")
			b.click("dialog button", "Cancel")
		}
	}
}

func TestEveryPageFitsALaptopAndAPhone(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 80, Consoles: true})
	quarantined := furnish(r)
	b := r.tenant()
	b.inspectAll([]view{
		{"instances", "#/instances", "Critical", ""},
		{"create", "#/create", "free)", ""},
		{"waiting", "#/instances/demo/trainer", "Held up", "Delete"},
		{"instance", "#/instances/demo/web-1", "Health changed", "Reinstall"},
		{"ipv6", "#/instances/demo/db-1", "Timeline", "Edit network"},
		{"serial", "#/instances/demo/web-1/console", "Connected", ""},
		{"pools", "#/pools", "3 of 3", ""},
		{"pool", "#/pools/demo/batch", "Roll out", "Scale"},
		{"create-pool", "#/create-pool", "free)", ""},
		{"networks", "#/networks", "Not connected", "Create subnet"},
		{"groups", "#/groups", "TCP 5432", "Edit"},
		{"addresses", "#/addresses", "Held, and unused", "Attach"},
		{"members", "#/members", "Last used", "Add member"},
		{"quota", "#/quota", "8 of 8", ""},
		{"usage", "#/usage", "Totals", ""},
		{"audit", "#/audit?q=web", "instance.created", ""},
	})
	b.click("button", "Sign out")
	b.inspect("signin")

	b.until(script("location.hash = %s", "#token="+r.Operator.Token))
	b.sees("#who", "Operator")
	b.inspectAll([]view{
		{"fleet", "#/fleet", "host host-45", ""},
		{"host", "#/hosts/" + quarantined, "What to do", "Maintain"},
		{"rack", "#/fleet?q=claimed", "host host-45", ""},
		{"enrol", "#/enrol", "BMC address", ""},
		{"hardware", "#/hardware?q=host-4", "threads", ""},
		{"reservations", "#/reservations", "8 of 8", "Reserve hosts"},
		{"tenants", "#/networks", "Choose a tenant", ""},
	})
	r.proxy.upstream.Store(nil)
	r.proxy.CloseClientConnections()
	b.sees("#connection", "Disconnected")
	b.inspect("disconnected")

	b.prefer("dark")
	dark := eval[string](b, background)
	b.prefer("light")
	assert.NotEqual(t, dark, eval[string](b, background))
	b.click("button", "light and dark")
	assert.Equal(t, dark, eval[string](b, background))
}
