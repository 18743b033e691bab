//go:build bench && linux

package failover

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn/ovntest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

const (
	target = 5 * time.Second
	// every is the pause between datagrams, and calm how long they must pass before a gap counts as over.
	every = 20 * time.Millisecond
	calm  = 3 * time.Second
)

func TestMain(m *testing.M) {
	if err := netns.Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(site.Main(m))
}

// BenchmarkFailOver kills the active gateway, and starts it again, while datagrams go from
// the outside to an instance's external address and back. No service of Metalbus runs.
func BenchmarkFailOver(b *testing.B) {
	d, err := dev.Start(b.Context(), dev.Options{Dir: b.TempDir(), Hosts: 1, Instant: true, Packets: true, Switch: "ovs", Without: daemon.Services()})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, d.Close()) })
	rack := d.Rack.Cabling
	machines := ovntest.Start(b, rack, ovntest.Gateway1, ovntest.Gateway2, ovntest.Witness)
	site.UseOVN(b, d.Config, machines.Settings)
	stopServices := logtest.Run(b, func(ctx context.Context) error {
		return daemon.Serve(ctx, daemon.Options{Config: d.Config, Logger: zap.NewNop()}, daemon.Services())
	})
	web := createInstance(b, d.Tenant)
	stopServices()

	echo, err := rack.ListenPacket(web.Status.Host.Name, "udp4", ":7")
	require.NoError(b, err)
	defer echo.Close()
	go func() {
		buffer := make([]byte, 1)
		for _, from, err := echo.ReadFrom(buffer); err == nil; _, from, err = echo.ReadFrom(buffer) {
			_, _ = echo.WriteTo(buffer, from)
		}
	}()
	conn, err := rack.Dial(b.Context(), cabling.Outside, "udp4", net.JoinHostPort(web.Status.ExternalAddress, "7"))
	require.NoError(b, err)
	defer conn.Close()

	passTo := func(gateway string, cause func()) time.Duration {
		return longestGap(b, conn, func() {
			cause()
			require.Eventually(b, func() bool { return machines.Active() == gateway }, site.Patience, 250*time.Millisecond)
		})
	}
	passTo(ovntest.Gateway1, func() {})
	var over, back []time.Duration
	for b.Loop() {
		over = append(over, passTo(ovntest.Gateway2, func() { machines.Kill(ovntest.Gateway1) }))
		back = append(back, passTo(ovntest.Gateway1, func() { machines.Boot(ovntest.Gateway1) }))
	}
	slices.Sort(over)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(over[len(over)/2].Seconds(), "median-gap-s")
	b.ReportMetric(slices.Max(over).Seconds(), "worst-gap-s")
	b.ReportMetric(slices.Max(back).Seconds(), "worst-return-gap-s")
	b.ReportMetric(target.Seconds(), "target-s")
}

func createInstance(b *testing.B, tenant client.Context) *api.Instance {
	c, err := client.Connect(tenant)
	require.NoError(b, err)
	defer c.Close()
	ctx, cancel := context.WithTimeout(b.Context(), site.Patience)
	defer cancel()
	var web api.Object
	for _, o := range []api.Object{
		site.Named("echo", &api.SecurityGroup{Spec: api.SecurityGroupSpec{
			VirtualNetwork: "default", Ingress: []api.Rule{{Protocol: "udp", PortFrom: 7, PortTo: 7, CIDR: "0.0.0.0/0"}},
		}}),
		site.Instance("web", func(spec *api.InstanceSpec) {
			spec.AutoExternalIP, spec.NetworkAttachments = true, []api.NetworkAttachment{{Subnet: "default", SecurityGroups: []string{"echo"}}}
		}),
	} {
		outcome, err := c.Apply(ctx, o)
		require.NoError(b, err)
		web, err = c.Wait(ctx, client.GoalOf(outcome))
		require.NoError(b, err)
	}
	require.NotEmpty(b, web.(*api.Instance).Status.ExternalAddress)
	return web.(*api.Instance)
}

// longestGap gives the longest time without an echo, from the start of cause until
// echoes have come without a break for a while after its end.
func longestGap(b *testing.B, conn net.Conn, cause func()) time.Duration {
	caused, result := make(chan struct{}), make(chan time.Duration, 1)
	go func() {
		defer close(result)
		var longest time.Duration
		last, unbroken, tick := time.Now(), time.Now(), time.Tick(every)
		for deadline := last.Add(site.Patience); time.Now().Before(deadline); <-tick {
			_, _ = conn.Write([]byte{0}) // A loss is what is measured.
			_ = conn.SetReadDeadline(time.Now().Add(every))
			if _, err := conn.Read(make([]byte, 1)); err != nil {
				continue
			}
			gap := time.Since(last)
			longest, last = max(longest, gap), time.Now()
			select {
			case <-caused:
			default:
				unbroken = last
			}
			if gap > calm/4 {
				unbroken = last
			} else if time.Since(unbroken) > calm {
				result <- longest
				return
			}
		}
	}()
	cause()
	close(caused)
	longest, ok := <-result
	require.True(b, ok, "traffic has not come back")
	return longest
}
