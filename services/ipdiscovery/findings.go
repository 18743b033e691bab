package ipdiscovery

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// idleInterval is the pause between looks that only serve the findings.
func (d *discovery) idleInterval() time.Duration {
	return min(time.Minute, time.Duration(d.Config.Networking.ResyncInterval))
}

// report publishes what the last read of each DHCP server has shown.
func (d *discovery) report(ctx context.Context) (time.Duration, error) {
	var all []records.Finding
	for _, p := range d.polls {
		p.mu.Lock()
		leases, err := p.all, p.err
		p.mu.Unlock()
		subject := "network manager " + p.manager.Name
		if err != nil {
			all = append(all, records.Finding{
				Subject: subject, Reason: "LeasesUnreadable", Severity: events.SeverityCritical,
				Problem: "its leases cannot be read, so no instance becomes ready: " + err.Error(),
				Advice:  "check the controller or DHCP server that it asks, and its settings, on the machine that runs ip-discovery",
			})
		} else if wrong := d.rangesWithout(p.manager, leases); len(wrong) > 0 {
			all = append(all, records.Finding{
				Subject: subject, Reason: "LeasesOutsideSubnet", Severity: events.SeverityWarning,
				Problem: fmt.Sprintf("the site gives addresses such as %s, and none in %s, so no instance there becomes ready", leases[0].Address, strings.Join(wrong, " or ")),
				Advice:  "set api.defaultNetwork and api.defaultSubnet to the site's range, and make existing tenants' networks and subnets again with it",
			})
		}
	}
	return d.idleInterval(), records.Publish(ctx, d.Log, service.IPDiscovery, all)
}

// rangesWithout names a few ranges that claim to be the site's one network, and hold none of its leases.
func (d *discovery) rangesWithout(m fabric.Manager, leases []fabric.Lease) []string {
	const named = 3
	if traits := traitsOf(m); traits.Isolates || !traits.SiteAddresses || len(leases) == 0 {
		return nil
	}
	wrong := slices.DeleteFunc(d.rangesOf(m), func(cidr string) bool {
		subnet, _ := netip.ParsePrefix(cidr)
		return slices.ContainsFunc(leases, func(l fabric.Lease) bool {
			address, _ := netip.ParseAddr(l.Address)
			return subnet.Contains(address)
		})
	})
	return wrong[:min(named, len(wrong))]
}

// rangesOf gives those of a manager's subnets with DHCP. With none, it gives
// the one that the first tenant would get.
func (d *discovery) rangesOf(m fabric.Manager) (ranges []string) {
	all, classes := eventlog.List[*api.NetworkClass](d.Log), map[string]bool{}
	for _, c := range all {
		classes[c.Metadata.Name] = c.Spec.FabricManager == m.Name
	}
	for _, s := range eventlog.List[*api.Subnet](d.Log) {
		n, ok := eventlog.Get[*api.VirtualNetwork](d.Log, s.Metadata.Tenant, s.Spec.VirtualNetwork)
		if ok && classes[n.Status.NetworkClass] && (s.Spec.DHCP == nil || *s.Spec.DHCP) {
			ranges = append(ranges, s.Spec.IPv4CIDR)
		}
	}
	if c := resource.DefaultClass(all); len(ranges) == 0 && c != nil && classes[c.Metadata.Name] {
		return []string{d.Config.API.DefaultSubnet.String()}
	}
	slices.Sort(ranges)
	return slices.Compact(ranges)
}
