//go:build real && linux

package packets

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// converse sends datagrams back and forth along an open path. None is sent
// again, so the loss of one fails the test. goesOn waits for the next echo.
func (r *rack) converse(p path) (goesOn, stop func()) {
	r.t.Helper()
	r.reaches(p)
	server, err := r.cables.ListenPacket(p.to, "udp4", ":7")
	require.NoError(r.t, err)
	r.t.Cleanup(func() { server.Close() })
	go func() {
		buffer := make([]byte, 1)
		for _, from, err := server.ReadFrom(buffer); err == nil; _, from, err = server.ReadFrom(buffer) {
			_, _ = server.WriteTo(buffer, from) // the other end misses it
		}
	}()
	conn, err := r.cables.Dial(r.Ctx(), p.from, "udp4", net.JoinHostPort(p.address, "7"))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	var echoes atomic.Int64
	stop = r.repeat(func() error {
		_, err := conn.Write([]byte{1})
		if err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(site.Patience))); err == nil {
			_, err = io.ReadFull(conn, make([]byte, 1))
			echoes.Add(1)
		}
		return err
	})
	return func() {
		r.t.Helper()
		sofar := echoes.Load()
		require.Eventually(r.t, func() bool { return echoes.Load() > sofar+1 }, site.Patience, poll, "a datagram was lost: %+v", p)
	}, stop
}

func TestTrafficOutlastsTheServiceAndReturnsAfterAReboot(t *testing.T) {
	onEachSwitch(t, func(t *testing.T, kind string) {
		binary := site.Binary(t)
		r := start(t, dev.Options{Switch: kind, Hosts: 2, Without: []string{service.Networking}, Configure: func(c *config.Config) {
			c.NATS.LeaseTTL = 0 // each new process waits for the killed one's lease
		}})
		serve := func() *site.Process {
			return site.Spawn(t, binary, "serve", service.Networking, "--config", filepath.Join(r.Dir, "metalbus.yaml"))
		}
		process := serve()
		basics(r.User)
		echo := api.Rule{Protocol: "udp", PortFrom: 7, PortTo: 7}
		build(r.User, group("web", tcp(80), echo))
		nat := natGateway(r.User)
		web := r.Up(site.Instance("web", on("eth0", "front", "", "web"), external))
		db := r.Up(site.Instance("db", on("eth1", "back", "", "web")))
		for _, place := range []string{outside, hostOf(web), hostOf(db), cabling.Provisioning} {
			r.serve(place, 80)
		}
		r.serve(hostOf(web), 22)
		in, out := way(outside, hostOf(web), web.Status.ExternalAddress), way(hostOf(db), outside, cabling.OutsideAddress)
		across := way(hostOf(web), hostOf(db), db.Status.PrimaryAddress)
		var checks, stops []func()
		for _, p := range []path{in, out, across} {
			goesOn, stop := r.converse(p)
			checks, stops = append(checks, goesOn), append(stops, stop)
		}
		each := func(all []func()) {
			for _, f := range all {
				f()
			}
		}

		// Other services may add to an instance's status just after it is ready.
		site.Await(r.User, "web", func(i *api.Instance) bool {
			return i.Status.IsTrue(api.ConditionHealthy) && i.Status.IsTrue(api.ConditionExternalAddressReady)
		})
		told := len(r.History(web))
		process.Kill()
		each(checks)
		r.only(in, in.at(22))
		process = serve()
		// The group is ready once the new process has gone through both hosts.
		build(r.User, group("web", tcp(80), echo, tcp(443)))
		each(checks)
		before := r.snapshot()
		process.Kill()
		each(checks)
		each(stops)

		require.NoError(t, r.cables.RebootGateway(r.Ctx()))
		require.NotEqual(t, before, r.snapshot())
		serve()
		r.reaches(across)
		assert.Equal(t, nat, r.reaches(out))
		r.only(in, in.at(22), way(hostOf(web), cabling.Provisioning, cabling.ProvisioningAddress))
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			after, err := r.cables.Snapshot(r.Ctx())
			require.NoError(t, err)
			assert.Equal(t, before, after)
		}, site.Patience, window)
		for _, event := range r.History(web)[told:] {
			t.Errorf("the tenant should be told of nothing, and got %s from %s: %s", event.Type, event.Source, event.Data)
		}
	})
}

func TestRulesAndLeasesDoNotWaitForASwitchThatCannotBeManaged(t *testing.T) {
	t.Parallel()
	r := start(t, dev.Options{Switch: "ovs", Hosts: 1, Without: []string{service.Networking}})
	stop := r.Serve(service.Networking)
	basics(r.User)
	build(r.User, group("web", tcp(80)))
	web := r.Up(site.Instance("web", on("eth0", "front", "", "web"), external))
	host := hostOf(web)
	in := way(outside, host, web.Status.ExternalAddress)
	r.serve(host, 80)
	r.reaches(in)

	socket := strings.TrimPrefix(r.cables.OVSDB(cabling.SwitchPlace), "unix:")
	require.NoError(t, os.Rename(socket, socket+".away"))
	stop()
	r.Serve(service.Networking)
	edited := r.Apply(group("web", tcp(22)))
	// The host boots again, and needs a lease.
	require.NoError(t, errors.Join(r.cables.PowerOff(host), r.cables.PowerOn(host, nil)))
	r.serve(host, 80)
	r.serve(host, 22)
	r.only(in.at(22), in)
	site.Await(r.Admin, host, site.Says[*api.Host](api.ConditionWired, "ManagerError"))

	require.NoError(t, os.Rename(socket+".away", socket))
	r.Reach(edited)
}
