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
	w := i.Status.Wiring
	return i.Status.Power != api.PowerOn || !resource.AwaitsLife(i) || w == nil || w.Mode != api.WiringAttached
}

// staticPorts gives, by slot, the subnets without DHCP on which the instance has an address.
func (s *networking) staticPorts(i *api.Instance) map[int]subnet {
	static := map[int]subnet{}
	for _, c := range s.book.HeldBy(uid(i)) {
		if c.Of.Kind != kindSubnet {
			continue
		}
		// The step that attaches reports an error.
		if sub, err := s.claimedSubnet(s.reader(i), c); err == nil && !sub.DHCP {
			static[c.Slot] = sub
		}
	}
	return static
}

// probeStaticPorts records an answer as a lease is recorded. A port with DHCP
// is not asked, since its firmware may hold the address.
func (s *networking) probeStaticPorts(ctx context.Context, i *api.Instance) reconcile.Result {
	result := reconcile.Next()
	for slot, sub := range s.staticPorts(i) {
		prober, ok := sub.network.route.main().Driver.(fabric.Prober)
		if !ok {
			continue
		}
		a := i.Status.NetworkAttachments[slot]
		c, _ := s.book.Find(uid(i), kindSubnet, slot)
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
