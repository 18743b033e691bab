package fabrictest

import (
	"errors"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/uuid"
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
// It has as much of IPv6, names, tags and peer groups as the manager has.
type application struct {
	w            *rackWorld
	front, back  fabric.Subnet
	nat          fabric.Translation
	toWeb, toDB  path
	neighbourWeb path
}

func (w *rackWorld) application() application {
	w.Helper()
	front, web := w.routedTenant(1), uuid.NewString()
	back := w.subnet(front.Network, "10.0.1.0/24")
	fromWeb := []fabric.Rule{tcp(80, 81, "10.0.0.10/32")}
	if peersGroups(w.manager) {
		fromWeb[0].Peer, fromWeb[0].Group = netip.Prefix{}, web
	} else if hasIPv6(w.manager) {
		fromWeb = append(fromWeb, tcp(80, 81, nth6(front, 10).String()+"/128"))
	}
	db := named("db", at(back, 10, fromWeb...))
	if tags(w.manager) {
		db = alsoTagged(isolated, db)
	}
	w.boot(h1, member(openAt(front, 10), web))
	w.boot(h2, db)
	w.boot(h3, at(front, 11))
	w.bootFree(h4)
	w.upstream()
	app := application{
		w: w, front: front, back: back, nat: w.natGateway(11, front.Network),
		toWeb: way(outside, h1, w.forward(10, front, 10).External), toDB: way(h1, h2, "10.0.1.10").by("tcp"),
		neighbourWeb: way(h3, h1, "10.0.0.10"),
	}
	app.works()
	return app
}

// flows checks what needs no running service.
func (app application) flows() {
	w := app.w
	w.Helper()
	assert.Equal(w, app.nat.External, w.reaches(out(h2)))
	w.reaches(app.toWeb)
	w.reaches(app.neighbourWeb)
	w.reaches(way(h4, cabling.Provisioning, cabling.ProvisioningAddress))
	forbidden := append(ways(h3, h2, app.back, 10), app.toDB.port(82), way(h1, cabling.Provisioning, cabling.ProvisioningAddress))
	if hasIPv6(w.manager) {
		w.reaches(way(outside, h1, nth6(app.front, 10)))
		w.reaches(way(h1, h2, nth6(app.back, 10)).by("tcp"))
		forbidden = append(forbidden, way(outside, h2, nth6(app.back, 10)), way(h1, cabling.Provisioning, cabling.ProvisioningAddress6))
	}
	w.only(app.toDB, forbidden...)
}

func (app application) works() {
	w := app.w
	w.Helper()
	app.flows()
	if names(w.manager) {
		w.knows(h1, "db", app.back, 10)
		w.resolves(public(h1, "www"), publicAddress)
	}
}

// leasesAgain reboots a host, without wiring it anew.
func (w *rackWorld) leasesAgain(host string) {
	w.Helper()
	w.powerOff(host)
	require.NoError(w, w.rack.PowerOn(host, w.networkData(host)))
	w.awaitLeases(host)
	for l, a := range w.wirings[host].Attachments() {
		if a.Address6().IsValid() {
			assert.Equal(w, a.Address6(), w.lease6(host, guestLink(l, a)))
		}
	}
}

func aRestartDoesNotInterruptTraffic(w *rackWorld) {
	app := w.application()
	before := w.state()
	flows := []*flow{w.open(app.toWeb.port(7001)), w.open(app.toDB.port(81)), w.open(out(h2).port(7002))}
	if hasIPv6(w.manager) {
		flows = append(flows, w.open(out6(h2).port(7003)))
	}
	w.withoutLoss(app.toWeb, func() {
		w.withoutLoss(app.neighbourWeb, func() {
			w.stop()
			app.flows()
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
	if w.kit.Reboot != nil {
		w.kit.Reboot()
	} else {
		require.NoError(w, w.rack.RebootGateway(w.Context()))
		w.only(way(outside, cabling.Gateway, cabling.GatewayAddress), app.toWeb, out(h2), out6(h2))
	}

	w.start()
	w.replay()
	w.assertState(before)
	app.works()
	w.leasesAgain(h2)
}

func driftIsMended(w *rackWorld) {
	app := w.application()
	before := w.state()
	if w.kit.Damage != nil {
		w.kit.Damage()
	} else {
		w.damageGateway()
	}
	require.NotEqual(w, before, w.state())

	w.replay()
	w.assertState(before)
	app.works()
	w.leasesAgain(h1)
}

func (w *rackWorld) damageGateway() {
	require.NoError(w, w.rack.Do(cabling.Gateway, flushFirewall))
	pinned, err := w.rack.ManagerDir().List()
	require.NoError(w, err)
	for _, name := range pinned {
		ns, err := w.rack.ManagerDir().Open(name)
		require.NoError(w, err)
		require.NoError(w, errors.Join(ns.Do(flushFirewall), ns.Do(takeLinksDown), ns.Close()))
	}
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
