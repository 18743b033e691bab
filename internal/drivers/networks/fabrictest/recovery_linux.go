package fabrictest

import (
	"errors"

	"github.com/google/nftables"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

var recoveryRules = []rule[*rackWorld]{
	{"ARestartDoesNotInterruptTraffic", []need{translates, filters}, aRestartDoesNotInterruptTraffic},
	{"TheGatewayIsRebuiltAfterAReboot", []need{translates, filters}, theGatewayIsRebuiltAfterAReboot},
	{"DriftIsMended", []need{translates, filters}, driftIsMended},
	{"UseLeavesNothingBehind", []need{translates, filters}, useLeavesNothingBehind},
}

// application is a web host with an external address, and a database behind a NAT gateway.
type application struct {
	w            *rackWorld
	nat          fabric.Translation
	toWeb, toDB  path
	neighbourWeb path
}

func (w *rackWorld) application() application {
	w.Helper()
	front := w.tenant()
	w.boot(h1, at(front, 10, everything))
	w.boot(h2, at(w.subnet(front.Network, "10.0.1.0/24"), 10, tcp(80, 81, "10.0.0.10/32")))
	w.boot(h3, at(front, 11))
	w.bootFree(h4)
	app := application{
		w: w, nat: w.natGateway(11, front.Network),
		toWeb: way(outside, h1, w.forward(10, front, 10).External), toDB: way(h1, h2, "10.0.1.10").by("tcp"),
		neighbourWeb: way(h3, h1, "10.0.0.10"),
	}
	app.works()
	return app
}

func (app application) works() {
	w := app.w
	w.Helper()
	assert.Equal(w, app.nat.External, w.reaches(out(h2)))
	w.reaches(app.toWeb)
	w.reaches(app.neighbourWeb)
	w.reaches(way(h4, cabling.Provisioning, cabling.ProvisioningAddress))
	w.only(app.toDB, app.toDB.port(82), way(h3, h2, "10.0.1.10"), way(h1, cabling.Provisioning, cabling.ProvisioningAddress))
}

// leasesAgain reboots a host, without wiring it anew.
func (w *rackWorld) leasesAgain(host string) {
	w.Helper()
	w.powerOff(host)
	require.NoError(w, w.rack.PowerOn(host, nil))
	w.awaitLeases(host)
}

func aRestartDoesNotInterruptTraffic(w *rackWorld) {
	app := w.application()
	before := w.state()
	flows := []*flow{w.open(app.toWeb.port(7001)), w.open(app.toDB.port(81)), w.open(out(h2).port(7002))}
	w.withoutLoss(app.toWeb, func() {
		w.withoutLoss(app.neighbourWeb, func() {
			w.stop()
			app.works()
			w.start()
			// A step at a time: what is not replayed yet must keep working.
			w.ensureWiring(w.wirings[h3])
			w.ensureTranslation(app.nat)
			app.works()
			w.replay()
		})
	})
	for _, f := range flows {
		f.carries()
	}
	w.assertState(before)
	w.leasesAgain(h1)
	app.works()
}

func theGatewayIsRebuiltAfterAReboot(w *rackWorld) {
	app := w.application()
	before := w.state()
	w.stop()
	require.NoError(w, w.rack.RebootGateway(w.Context()))
	w.only(way(outside, cabling.Gateway, cabling.GatewayAddress), app.toWeb, out(h2))

	w.start()
	w.replay()
	w.assertState(before)
	app.works()
	w.leasesAgain(h2)
}

func driftIsMended(w *rackWorld) {
	app := w.application()
	before := w.state()
	require.NoError(w, w.rack.Do(cabling.Gateway, flushFirewall))
	names, err := w.rack.ManagerDir().List()
	require.NoError(w, err)
	for _, name := range names {
		ns, err := w.rack.ManagerDir().Open(name)
		require.NoError(w, err)
		require.NoError(w, errors.Join(ns.Do(flushFirewall), ns.Do(takeLinksDown), ns.Close()))
	}
	require.NotEqual(w, before, w.state())

	w.replay()
	w.assertState(before)
	app.works()
	w.leasesAgain(h1)
}

func flushFirewall() error {
	var conn nftables.Conn
	conn.FlushRuleset()
	return conn.Flush()
}

func takeLinksDown() error {
	links, err := netlink.LinkList()
	for _, link := range links {
		if link.Attrs().Name != "lo" {
			err = errors.Join(err, netlink.LinkSetDown(link))
		}
	}
	return err
}

func useLeavesNothingBehind(w *rackWorld) {
	before := w.state()
	w.application()
	w.removeAll()
	w.wire(h4)
	w.assertState(before)
}
