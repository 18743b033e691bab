//go:build real && linux

package packets

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestTenantsWithTheSameRangeReachOnlyTheirOwnHosts(t *testing.T) {
	onEachSwitch(t, func(t *testing.T, kind string) {
		r := start(t, dev.Options{Switch: kind, Hosts: 4})
		for _, place := range []string{outside, cabling.Gateway, cabling.Provisioning} {
			r.serve(place, 80)
		}
		r.reaches(way(outside, cabling.Gateway, cabling.GatewayAddress))
		r.reaches(way(cabling.Provisioning, cabling.Gateway, cabling.GatewayProvisioningAddress))
		r.reaches(way(cabling.Gateway, cabling.Provisioning, cabling.ProvisioningAddress))

		// Each has 10.0.0.10, and one address that the other lacks.
		type tenant struct{ first, second, address string }
		settle := func(u *site.User, address string) tenant {
			basics(u)
			natGateway(u)
			first := hostOf(u.Up(site.Instance("first", on("eth0", "front", "10.0.0.10", "open"))))
			second := hostOf(u.Up(site.Instance("second", on("eth0", "front", address, "open"))))
			r.serve(first, 80)
			r.serve(second, 80)
			return tenant{first, second, address}
		}
		a, b := settle(r.User, "10.0.0.11"), settle(r.tenant("rival"), "10.0.0.12")
		for own, other := range map[tenant]tenant{a: b, b: a} {
			r.reaches(way(own.second, own.first, "10.0.0.10"))
			r.reaches(way(own.first, outside, cabling.OutsideAddress))
			r.only(way(own.first, own.second, own.address),
				way(own.first, other.second, other.address),
				way(own.first, cabling.Provisioning, cabling.ProvisioningAddress),
				way(own.first, cabling.Gateway, cabling.GatewayProvisioningAddress),
				way(own.first, cabling.Gateway, cabling.GatewayAddress),
				way(own.first, cabling.Gateway, "10.0.0.1"),
				way(cabling.Provisioning, own.second, own.address),
			)
		}
	})
}

// chatter keeps a host sending its word to each address, until the test ends.
func (r *rack) chatter(host, word string, addresses ...string) {
	conn, err := r.cables.ListenPacket(host, "udp4", ":0")
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	r.repeat(func() error {
		for _, address := range addresses {
			// The kernel may object once the neighbour has left.
			_, _ = conn.WriteTo([]byte(word), &net.UDPAddr{IP: net.ParseIP(address), Port: 9})
		}
		return nil
	})
}

// overhear taps all of a host's ports while meanwhile runs.
func (r *rack) overhear(host string, meanwhile func(hears func(word string) bool)) {
	var mu sync.Mutex
	var heard []byte
	for _, port := range ports {
		tap, err := r.cables.Tap(host, port)
		require.NoError(r.t, err)
		defer tap.Close()
		go func() {
			for frame, err := tap.Next(time.Time{}); err == nil; frame, err = tap.Next(time.Time{}) {
				mu.Lock()
				heard = append(heard, frame...)
				mu.Unlock()
			}
		}()
	}
	meanwhile(func(word string) bool {
		mu.Lock()
		defer mu.Unlock()
		return bytes.Contains(heard, []byte(word))
	})
}

// hearsOnly requires that a host hears one word, and not the other.
func (r *rack) hearsOnly(host, control, forbidden string) {
	r.t.Helper()
	r.overhear(host, func(hears func(string) bool) {
		require.Eventually(r.t, func() bool { return hears(control) }, site.Patience, poll, "%s does not hear %q", host, control)
		<-time.After(window)
		assert.False(r.t, hears(forbidden), "%s hears %q", host, forbidden)
	})
}

// slowGateway holds each call that attaches the instance "overtaken".
type slowGateway struct {
	*linux.Driver
	enter   func()
	release <-chan struct{}
}

func (g slowGateway) Wire(ctx context.Context, w fabric.Wiring) error {
	if a := w.Links[0].Untagged(); a != nil && a.Hostname == "overtaken" {
		g.enter()
		select {
		case <-g.release:
		case <-ctx.Done():
		}
	}
	return g.Driver.Wire(ctx, w)
}

func TestHostThatChangesHandsHearsNothingOfItsLastTenant(t *testing.T) {
	const ofA, ofB, ofIronic = "tenant A speaking", "for tenant B", "provisioning speaking"
	onEachSwitch(t, func(t *testing.T, kind string) {
		entered, release := make(chan struct{}), make(chan struct{})
		enter := sync.OnceFunc(func() { close(entered) })
		r := start(t, dev.Options{Switch: kind, Hosts: 2, Hooks: daemon.Hooks{Adapt: func(name string, env *service.Env) {
			if name == service.Networking {
				env.Managers[0].Driver = slowGateway{Driver: env.Managers[0].Driver.(*linux.Driver), enter: enter, release: release}
			}
		}}})
		a, b := r.User, r.tenant("rival")
		basics(a)
		basics(b)
		r.serve(outside, 80)
		r.serve(cabling.Provisioning, 80)
		staying := hostOf(a.Up(site.Instance("staying", on("eth0", "front", "10.0.0.11", "open"))))
		r.serve(staying, 80)
		r.chatter(staying, ofA, "10.0.0.10", "10.0.0.255")
		r.chatter(cabling.Provisioning, ofIronic, "172.22.0.255")
		twoPorts := func(name string) *api.Instance {
			return site.Instance(name, on("eth0", "front", "10.0.0.10", "open"), on("eth1", "back", "", "open"), external)
		}

		leaving := a.Up(twoPorts("leaving"))
		host := hostOf(leaving)
		r.hearsOnly(host, ofA, ofIronic)
		r.offProvisioning(host, way(host, staying, "10.0.0.11"))
		passOn := func() {
			t.Helper()
			site.Await(r.Admin, host, site.In[*api.Host](api.PhaseAvailable))
			require.NoError(t, r.cables.PowerOnBare(host)) // as Ironic's agent would
			r.reaches(r.toProvisioning(host, "eth0"))
			r.hearsOnly(host, ofIronic, ofA)
			require.NoError(t, r.cables.PowerOff(host))

			next := b.Up(twoPorts("next"))
			require.Equal(t, host, hostOf(next))
			r.chatter(outside, ofB, next.Status.ExternalAddress)
			r.hearsOnly(host, ofB, ofA)
			r.offProvisioning(host, way(host, outside, cabling.OutsideAddress))
			b.Down(next)
		}
		a.Down(leaving)
		passOn()

		before, overtaken := r.Show(host), twoPorts("overtaken")
		a.Apply(overtaken)
		select {
		case <-entered:
		case <-r.Ctx().Done():
			require.FailNow(t, "the host was never attached")
		}
		deletion := a.Delete(overtaken)
		site.Await(r.Admin, host, func(h *api.Host) bool { return h.Status.Wiring.Mode == api.WiringProvisioning })
		assert.Equal(t, before.Wipes, r.Show(host).Wipes, "it was wiped with an attach in flight")
		close(release)
		a.Reach(deletion)
		assert.Equal(t, before.Boots, r.Show(host).Boots)
		passOn()
	})
}

func TestHostThatIsAttachedBeforeImagingIsNoWayIntoProvisioning(t *testing.T) {
	onEachSwitch(t, func(t *testing.T, kind string) {
		r := start(t, dev.Options{Switch: kind, Hosts: 2})
		build(r.Admin, site.Named("early", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "linux", AttachBeforeImaging: true}}))
		early := network("net", "10.0.0.0/16")
		early.Spec.NetworkClass = "early"
		build(r.User, early, subnet("front", "10.0.0.0/24"), subnet("back", "10.0.1.0/24"), group("open", api.Rule{Protocol: "all"}))
		neighbour := hostOf(r.Up(site.Instance("neighbour", on("eth1", "back", "10.0.1.11", "open"))))
		host := map[string]string{"host-1": "host-2", "host-2": "host-1"}[neighbour]
		r.serve(neighbour, 80)
		r.serve(cabling.Provisioning, 80)
		out, in := way(host, neighbour, "10.0.1.11"), way(neighbour, host, "10.0.0.10")

		writing, finish := r.Rack.Hold(host, ironicapi.MidDeploy)
		outcome := r.Apply(site.Instance("web", on("eth1", "front", "10.0.0.10", "open")))
		select {
		case <-writing:
		case <-r.Ctx().Done():
			require.FailNow(t, "the image was never written")
		}
		require.NoError(t, r.cables.PowerOn(host, nil)) // as Ironic's agent would
		r.serve(host, 80)
		r.reaches(r.toProvisioning(host, "eth0"))
		r.only(out, in, way(neighbour, cabling.Provisioning, cabling.ProvisioningAddress))
		require.NoError(t, r.cables.PowerOff(host))
		assert.Empty(t, site.Get[*api.Instance](r.User, "web").Status.PrimaryAddress, "the agent's lease is not the instance's")

		finish()
		r.Reach(outcome)
		r.serve(host, 80)
		r.offProvisioning(host, in)
	})
}
