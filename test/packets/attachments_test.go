//go:build real && linux

package packets

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestAnAttachmentComesAndGoesWithoutAnotherLosingAPacket(t *testing.T) {
	onEachSwitch(t, func(t *testing.T, kind string) {
		r := start(t, dev.Options{Hosts: 3, Switch: kind})
		basics(r.User)
		build(r.User, subnet("storage", "10.0.2.0/24"))
		web := r.Up(site.Instance("web", on("eth0", "front", "", "open")))
		client := r.Up(site.Instance("client", on("eth0", "front", "", "open")))
		db := r.Up(site.Instance("db", on("eth0", "back", "", "open")))
		r.serve(hostOf(web), 80)

		// UDP, since TCP would hide a loss.
		receiver, err := r.cables.ListenPacket(hostOf(web), "udp4", ":9000")
		require.NoError(t, err)
		defer receiver.Close()
		sender, err := r.cables.Dial(r.Ctx(), hostOf(client), "udp4", web.Status.PrimaryAddress+":9000")
		require.NoError(t, err)
		defer sender.Close()
		control := way(hostOf(client), hostOf(web), web.Status.PrimaryAddress)
		r.reaches(control)
		stop := r.repeat(func() error {
			if _, err := io.WriteString(sender, "x"); err != nil {
				return err
			}
			_ = receiver.SetDeadline(time.Now().Add(site.Patience)) // only a closed one fails
			_, _, err := receiver.ReadFrom(make([]byte, 1))
			return err
		})
		defer stop()

		added := r.Up(r.Edited("web", on("eth1", "back", "", "open"), func(spec *api.InstanceSpec) {
			if kind == "ovs" {
				spec.NetworkAttachments = append(spec.NetworkAttachments, api.NetworkAttachment{Subnet: "storage", Tagged: true})
			}
		})).Status.NetworkAttachments[1]
		r.run(hostOf(web), "sh", "-ec", "busybox ip link set $0 up; busybox ip addr add $1/24 dev $0", added.Interface, added.ReservedAddress)
		overBack := way(hostOf(db), hostOf(web), added.ReservedAddress)
		r.reaches(overBack)

		r.Up(r.Edited("web", func(spec *api.InstanceSpec) { spec.NetworkAttachments = spec.NetworkAttachments[:1] }))
		r.only(control, overBack)
		r.Down(subnet("storage", ""))
	})
}
