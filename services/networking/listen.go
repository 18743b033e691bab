package networking

import (
	"context"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// idleListening is how many times longer the pause is for a port that nothing waits for.
const idleListening = 10

func notRunningOnSubnets(i *api.Instance) bool {
	w := i.Status.Wiring
	return i.Status.Power != api.PowerOn || w == nil || w.Mode != api.WiringAttached
}

// listener gives the subnet's manager if that serves DHCP without saying to whom. All
// that it can tell is that a port has sent something.
func listener(sub subnet) (fabric.Prober, bool) {
	prober, ok := sub.network.route.main().Driver.(fabric.Prober)
	traits, _ := sub.network.route.traits()
	return prober, ok && !traits.HearsSystems
}

// listenForLeases records a lease for each port with DHCP that such a manager has heard.
// After a later start it listens at one port only: a probe that is left unanswered would
// give this boot's frames as the sign of the next.
func (s *networking) listenForLeases(ctx context.Context, i *api.Instance) reconcile.Result {
	result, awaited, handover := reconcile.Next(), resource.AwaitsLife(i), i.Status.Wiring.Handover
	attachments := slices.Clone(i.Status.NetworkAttachments)
	if n := slices.IndexFunc(attachments, func(a api.AttachmentStatus) bool { return a.Primary }); n > 0 {
		attachments[0], attachments[n] = attachments[n], attachments[0]
	}
	wantsSign := awaited
	for _, a := range attachments {
		c, ok := s.claimOf(i, a)
		if !ok {
			continue
		}
		sub, err := s.claimedSubnet(s.reader(i), c)
		if err != nil {
			return resultOf(err)
		}
		prober, ok := listener(sub)
		if !ok || !sub.DHCP {
			continue
		}
		known := s.leases.Get(records.AttachmentLeaseKey(a))
		due := known == nil || known.Handover != handover || known.Address != a.ReservedAddress || wantsSign && known.Boot != i.Status.Boot.Serial
		if wantsSign = false; !due {
			continue
		}
		heard, err := prober.Probe(ctx, sub.Subnet, addressIn(c))
		if heard {
			err = s.recordLease(ctx, fabric.Lease{MAC: a.MAC, Address: a.ReservedAddress, Handover: handover})
		}
		if err != nil {
			return reconcile.Error(err)
		}
		if pause := time.Duration(s.Config.Networking.LeasePollInterval); !heard && awaited {
			result = reconcile.Pause().After(pause)
		} else if !heard {
			result = reconcile.Pause().After(idleListening * pause)
		}
	}
	return result
}
