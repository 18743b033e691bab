package networking

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

func noSystemStarting(i *api.Instance) bool {
	return notRunningOnSubnets(i) || !resource.AwaitsLife(i)
}

// probeStaticPorts records an answer as a lease is recorded. A port with DHCP
// is not asked, since its firmware may hold the address.
func (s *networking) probeStaticPorts(ctx context.Context, i *api.Instance) reconcile.Result {
	result := reconcile.Next()
	for _, a := range i.Status.NetworkAttachments {
		c, ok := s.claimOf(i, a)
		if !ok {
			continue
		}
		sub, err := s.claimedSubnet(s.reader(i), c)
		if err != nil {
			return resultOf(err)
		}
		prober, ok := sub.network.route.main().Driver.(fabric.Prober)
		if _, onlyListens := listener(sub); !ok || sub.DHCP || onlyListens {
			continue
		}
		heard, err := prober.Probe(ctx, sub.Subnet, addressIn(c))
		if heard {
			err = s.recordLease(ctx, fabric.Lease{MAC: a.MAC, Address: a.ReservedAddress, Handover: i.Status.Wiring.Handover})
		}
		if err != nil {
			return reconcile.Error(err)
		}
		if !heard {
			result = reconcile.Pause().After(time.Duration(s.Config.Networking.LeasePollInterval))
		}
	}
	return result
}
