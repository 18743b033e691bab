//go:build real

package console

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		b.do(chromedp.EmulateViewport(width, eval[int64](b, "document.documentElement.scrollHeight")))
		for _, theme := range []string{"dark", "light"} {
			b.prefer(theme)
			picture := run(b, chromedp.FullScreenshot(100))
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%s.png", name, theme, device)), picture, 0o644))
		}
	}
}

// furnish gives the rack something of everything that the console draws, and returns the quarantined host.
func furnish(r *rack) string {
	quarantined := r.quarantine()
	r.user.Apply(
		site.Named("storage", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.8.0.0/16"}}),
		site.Named("replication", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "storage", IPv4CIDR: "10.8.1.0/24"}}),
		site.Named("egress", &api.ExternalIP{}), site.Named("spare", &api.ExternalIP{}),
		site.Named("out", &api.NATGateway{Spec: api.NATGatewaySpec{VirtualNetwork: "storage", ExternalIP: "egress"}}),
		site.Instance("trainer", func(spec *api.InstanceSpec) { spec.HostType = "gpu" }),
	)
	web := site.Instance("web-1", func(spec *api.InstanceSpec) { spec.AutoExternalIP = true })
	web.Metadata.Labels, web.Metadata.Annotations = map[string]string{"tier": "web"}, map[string]string{"note": markup}
	r.operate("sim", "health", r.user.Up(web).Status.Host.Name, "Critical")
	r.user.Up(site.Instance("db-1", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments, spec.RunStrategy = []api.NetworkAttachment{{Subnet: "replication"}}, api.RunHalted
	}))
	r.operate("sim", "health", "host-95", "Warning")
	r.operate("host", "cordon", "host-119", "host-120")
	return quarantined
}

func TestEveryPageFitsALaptopAndAPhone(t *testing.T) {
	t.Parallel()
	r := newRack(t, t.TempDir(), 160)
	quarantined := furnish(r)
	b := signedIn(t, r.Tenant)
	b.sees("main", "Critical")
	b.inspect("instances")
	b.visit("#/networks", "Networks")
	b.sees(".external", "NAT")
	b.inspect("networks")
	b.visit("#/create", "Create instance")
	b.click("button", "Create")
	b.inspect("create")
	b.visit("#/instances/demo/trainer", "trainer")
	b.sees(".run li", "Waiting")
	b.inspect("waiting")
	b.visit("#/instances/demo/web-1", "web-1")
	b.sees("[aria-label=Events]", "health-changed")
	b.inspect("instance")
	b.click("main button", "Delete")
	b.inspect("confirm")
	b.click("dialog button", "Cancel")
	b.click("button", "Sign out")
	b.inspect("signin")

	if *screenshots != "" {
		r.user.Reach(r.user.Apply(site.Named("batch", &api.InstancePool{Spec: api.InstancePoolSpec{
			HostSets: []api.HostSet{{HostType: "small", Replicas: 70}}, Instance: site.Instance("").Spec,
		}})))
	}
	b.until(script("location.hash = %s", "#token="+r.Operator.Token))
	b.sees(".cell", "host-95: ")
	b.sees(".cell", "Warning")
	b.inspect("fleet")
	b.fill("[type=search]", "rack-3")
	b.sees(".named .cell", "host-95")
	b.inspect("rack")
	b.visit("#/hosts/"+quarantined, quarantined)
	b.inspect("host")
	r.Kill()
	b.sees("#connection", "Disconnected")
	b.inspect("disconnected")

	b.prefer("dark")
	dark := eval[string](b, background)
	b.prefer("light")
	assert.NotEqual(t, dark, eval[string](b, background))
	b.click("button", "light and dark")
	assert.Equal(t, dark, eval[string](b, background))
}
