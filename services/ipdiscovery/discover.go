package ipdiscovery

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	condition = api.ConditionIPDiscoveryComplete

	reasonWaiting = "WaitingForLease"
	reasonOverdue = "LeaseOverdue"
)

func (d *discovery) plan(*api.Instance) []reconcile.Step[*api.Instance] {
	return []reconcile.Step[*api.Instance]{
		{Name: "forget the last hand-over", Condition: condition, Done: current, Run: forget, Aside: true},
		{Name: "match leases", Condition: condition, Done: func(i *api.Instance) bool { return !booted(i) }, Run: d.discover},
	}
}

func attached(i *api.Instance) bool {
	w, host := i.Status.Wiring, i.Status.Host
	return w != nil && host != nil && w.Host == host.Name && w.Mode == api.WiringAttached
}

// current is false while the status has addresses of an earlier hand-over.
func current(i *api.Instance) bool {
	return i.Status.AddressesOf == nil || attached(i) && *i.Status.AddressesOf == i.Status.Wiring.Handover
}

// booted is true once the host has been on in this hand-over.
func booted(i *api.Instance) bool {
	return attached(i) && (i.Status.AddressesOf != nil || i.Status.Power == api.PowerOn)
}

func forget(_ context.Context, i *api.Instance) reconcile.Result {
	i.Status.AddressesOf, i.Status.PrimaryAddress = nil, ""
	for n := range i.Status.NetworkAttachments {
		i.Status.NetworkAttachments[n].Address = ""
	}
	return reconcile.Waiting("NotAttached", "addresses are looked for once the host has booted on its subnets")
}

// findings is what a pass made of all ports.
type findings struct {
	missing, invalid, configured []string
	changed                      bool
}

func (d *discovery) discover(_ context.Context, i *api.Instance) reconcile.Result {
	handover := i.Status.Wiring.Handover
	i.Status.AddressesOf = &handover
	var f findings
	for n := range i.Status.NetworkAttachments {
		a := &i.Status.NetworkAttachments[n]
		subnet, ok := eventlog.Get[*api.Subnet](d.Log, i.Metadata.Tenant, a.Subnet)
		if !ok {
			return reconcile.Error(fmt.Errorf("subnet %q is in use, yet has no record", a.Subnet))
		}
		f.observe(a, subnet, d.leasesOf(port{Handover: handover, mac: a.MAC, subnet: subnet.Metadata.UID}))
		if a.Primary {
			i.Status.PrimaryAddress = a.Address
		}
	}
	var what events.What
	if f.changed || !i.Status.IsTrue(condition) {
		what = events.AddressDiscovered
	}
	switch {
	case len(f.invalid) > 0:
		return reconcile.Retry(nil, "InvalidLease", "%s; still looking", strings.Join(f.invalid, "; "))
	case len(f.missing) > 0:
		return d.awaitLeases(i, strings.Join(f.missing, ", "))
	case len(f.configured) > 0:
		return reconcile.Done("Configured", "without DHCP, the address of %s is the configured one, and was not observed", strings.Join(f.configured, ", ")).As(what)
	}
	return reconcile.Done("LeasesSeen", "every port has taken its lease").As(what)
}

// observe sets a's address. One that is known outlasts its lease, as it does a power cycle.
func (f *findings) observe(a *api.AttachmentStatus, subnet *api.Subnet, leases []string) {
	name, was := fmt.Sprintf("port %s (%s)", a.Interface, a.MAC), a.Address
	switch dhcp := subnet.Spec.DHCP; {
	case dhcp != nil && !*dhcp:
		a.Address, f.configured = a.ReservedAddress, append(f.configured, name)
	case len(leases) > 0:
		var problem string
		if a.Address, problem = choose(leases, subnet.Spec.IPv4CIDR); problem != "" {
			f.invalid = append(f.invalid, "the lease of "+name+" "+problem)
		}
	}
	if a.Address == "" {
		f.missing = append(f.missing, name)
	}
	f.changed = f.changed || a.Address != was
}

// choose takes the last good lease of a port. A bad one is not quoted: it may
// be an address of the provisioning network.
func choose(leases []string, cidr string) (address, problem string) {
	subnet, _ := netip.ParsePrefix(cidr)
	for _, text := range slices.Backward(leases) {
		switch a, err := netip.ParseAddr(text); {
		case err != nil:
			problem = "is no IP address"
		case !subnet.Contains(a):
			problem = "lies outside its subnet " + cidr
		case subnet.Bits() < 31 && (!subnet.Contains(a.Prev()) || !subnet.Contains(a.Next())):
			problem = "is no host address of its subnet " + cidr
		default:
			return a.String(), ""
		}
	}
	return "", problem
}

// awaitLeases counts the deadline from the condition, so a restart does not reset it.
func (d *discovery) awaitLeases(i *api.Instance, ports string) reconcile.Result {
	if i.Status.Power == api.PowerOff {
		return reconcile.Waiting("PoweredOff", "the host is off, and has no lease on %s", ports)
	}
	deadline := time.Duration(d.Config.Networking.LeaseDeadline)
	left, c := deadline, i.Status.Condition(condition)
	if c.Reason == reasonWaiting {
		left -= resource.Now().Sub(c.LastUpdateTime)
	}
	if c.Reason != reasonOverdue && left > 0 {
		return reconcile.Waiting(reasonWaiting, "waiting for a lease on %s", ports).After(left)
	}
	overdue := reconcile.Waiting(reasonOverdue, "no lease on %s after %s; still looking. Check that the image asks for DHCP there", ports, deadline)
	if c.Reason != reasonOverdue {
		return overdue.As(events.Overdue)
	}
	return overdue
}
