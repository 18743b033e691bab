//go:build real && linux

package packets

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestServersAreAdoptedInTheirOwnVLANWithoutLosingAPacket(t *testing.T) {
	t.Parallel()
	const vlan = 321
	r := start(t, dev.Options{Hosts: 3, Switch: "ovs"})
	address := func(n int) string { return fmt.Sprint("10.0.5.1", n) }
	for n, host := range r.cables.Hosts()[:2] {
		r.Occupy(host.Name)
		_, err := r.cables.Vsctl(r.Ctx(), cabling.SwitchPlace, "set", "port", host.Ports[0].SwitchPort, fmt.Sprint("tag=", vlan), "protected=false")
		require.NoError(t, err)
		require.NoError(t, r.cables.PowerOff(host.Name))
		require.NoError(t, r.cables.PowerOnBare(host.Name))
		r.run(host.Name, "sh", "-ec", "busybox ip link set eth0 up; busybox ip addr add $0/24 dev eth0", address(n))
	}
	r.serve("host-2", 80)
	r.reaches(way("host-1", "host-2", address(1)))

	// UDP, since TCP would hide a loss.
	receiver, err := r.cables.ListenPacket("host-2", "udp4", ":9000")
	require.NoError(t, err)
	defer receiver.Close()
	sender, err := r.cables.Dial(r.Ctx(), "host-1", "udp4", address(1)+":9000")
	require.NoError(t, err)
	defer sender.Close()
	sent := 0
	stop := r.repeat(func() error {
		if _, err := io.WriteString(sender, "x"); err != nil {
			return err
		}
		sent++
		_ = receiver.SetDeadline(time.Now().Add(site.Patience)) // only a closed one fails
		_, _, err := receiver.ReadFrom(make([]byte, 1))
		return err
	})

	operator, old := r.Admin.For(dev.Tenant), subnet("old", "10.0.5.0/24")
	old.Spec.VLAN = vlan
	build(operator, network("net", "10.0.0.0/16"), old, group("open", api.Rule{Protocol: "all"}))
	for n, host := range r.cables.Hosts()[:2] {
		adopted := operator.Up(site.Adoption(host.Name, host.Name, on("eth0", "old", address(n), "open"), func(spec *api.InstanceSpec) { spec.Adopt.Attach = true }))
		assert.Equal(t, address(n), adopted.Status.PrimaryAddress)
	}
	stop()
	assert.Positive(t, sent)

	r.Up(site.Instance("new", on("eth0", "old", "", "open")))
	r.reaches(way("host-3", "host-2", address(1)))
}
