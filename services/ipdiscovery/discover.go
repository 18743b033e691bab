package ipdiscovery

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

const condition = api.ConditionIPDiscoveryComplete

var writes = eventlog.Writes{
	Fields: []string{
		"status.networkAttachments.address", "status.primaryAddress", "status.addressesOf", "status.aliveIn", "status.leaseWait", "status.lifeUnconfirmed",
	},
	Conditions: []string{condition},
}

func (d *discovery) plan(*api.Instance) []reconcile.Step[*api.Instance] {
	return []reconcile.Step[*api.Instance]{
		{Name: "forget the last hand-over", Condition: condition, Done: current, Run: forget, Aside: true},
		{Name: "show stated address", Done: showsStatedAddress, Run: showStatedAddress},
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
	i.Status.AddressesOf, i.Status.PrimaryAddress, i.Status.LeaseWait, i.Status.LifeUnconfirmed = nil, "", "", false
	for n := range i.Status.NetworkAttachments {
		i.Status.NetworkAttachments[n].Address = ""
	}
	return reconcile.Waiting("NotAttached", "addresses are looked for once the host has booted on its subnets")
}

// sightings is what a pass made of all ports.
type sightings struct {
	// boot is 0 for an instance that an earlier release started.
	boot int64
	// hears is the manager's trait HearsSystems.
	hears bool

	missing, invalid, configured []string
	// unset are the attachments that were added later, and have taken no lease.
	unset []string
	// stated is true if an adopted system has yet to be seen to take an address.
	stated  bool
	changed bool
	// visible is true if a start would show on some port, and alive if this one has.
	visible, alive bool
	// firmware is true if that has asked for a lease in this boot, and no system since.
	firmware bool
}

func (d *discovery) discover(_ context.Context, i *api.Instance) reconcile.Result {
	before := i.Status
	r, handover, wait := d.loop.Reader(i), before.Wiring.Handover, before.LeaseWait
	i.Status.AddressesOf, i.Status.LeaseWait = &handover, ""
	s := sightings{boot: bootOf(i), hears: d.hearsSystems(r, handover.Host)}
	i.Status.LifeUnconfirmed = s.boot != 0 && !s.hears
	for n := range i.Status.NetworkAttachments {
		a := &i.Status.NetworkAttachments[n]
		subnet, ok := eventlog.Get[*api.Subnet](d.Log, i.Metadata.Tenant, a.Subnet)
		if !ok {
			return reconcile.Error(fmt.Errorf("subnet %q is in use, yet has no record", a.Subnet))
		}
		p := port{Handover: handover, mac: a.MAC, subnet: subnet.Metadata.UID}
		recorded, polled := takenIn(handover, d.leases.Follow(r, records.AttachmentLeaseKey(*a))), d.polled(r, p)
		// A system that was attached while it ran has its address, and asks for none.
		if resource.RunsAdopted(i) && i.Spec.Adopt.Attach && !resource.AddedLater(i, *a) && !resource.AwaitsLife(i) && recorded == nil && len(polled) == 0 {
			a.Address, s.stated, i.Status.LifeUnconfirmed = cmp.Or(a.Address, statedAddress(i, *a)), true, true
		}
		s.observe(i, a, subnet, recorded, polled)
		if a.Primary {
			i.Status.PrimaryAddress = a.Address
		}
	}
	var what events.What
	if s.changed {
		what = events.AddressDiscovered
	}
	sinceOn := time.Since(before.Condition(api.ConditionPowerSynced).LastTransitionTime)
	switch on := i.Status.Power == api.PowerOn; {
	case len(s.invalid) > 0:
		return reconcile.Retry(nil, "InvalidLease", "%s; still looking", strings.Join(s.invalid, "; "))
	case len(s.missing) > 0 && before.AddressesOf == nil && !s.changed && sinceOn.Abs() < reconcile.Briefly:
		i.Status = before // like any brief wait, the first is reported only if it lasts
		return reconcile.Pause().After(reconcile.Briefly - sinceOn)
	case len(s.missing) > 0:
		return d.await(i, wait, strings.Join(s.missing, ", "), s.firmware)
	case on && resource.AwaitsLife(i) && s.visible && !s.alive:
		return d.await(i, wait, "a sign of life from the installed system", s.firmware)
	case on:
		i.Status.AliveIn = s.boot
	}
	return s.verdict().As(what)
}

// statedAddress gives the one that an adoption names for the attachment. None is reserved
// where the site's server picks them.
func statedAddress(i *api.Instance, a api.AttachmentStatus) string {
	for _, wanted := range i.Spec.NetworkAttachments {
		if a.ReservedAddress == "" && wanted.Subnet == a.Subnet && (wanted.Interface == "" || wanted.Interface == a.Interface) {
			return wanted.Address
		}
	}
	return a.ReservedAddress
}

func bootOf(i *api.Instance) int64 { return cmp.Or(i.Status.Boot, &api.Boot{}).Serial }

// verdict says what the addresses rest on.
func (s *sightings) verdict() reconcile.Result {
	static := strings.Join(s.configured, ", ")
	switch {
	case len(s.unset) > 0:
		return reconcile.Done("NotSetInGuest", "%s has taken no lease: it is not on the config drive, so set it in the guest as status.networkAttachments says", strings.Join(s.unset, ", "))
	case s.stated:
		return reconcile.Done("Unconfirmed", "the address is the one that was stated at the adoption, and was not observed")
	case s.boot != 0 && !s.hears && s.visible:
		return reconcile.Done("Unconfirmed", "the host has taken a lease, but the network manager cannot tell whether the installed system or the firmware asked")
	case s.boot != 0 && !s.hears:
		return reconcile.Done("Unconfirmed", "the network manager can see no sign of life from the installed system")
	case static != "" && s.boot != 0:
		return reconcile.Done("Configured", "without DHCP, the address of %s is the configured one, and the system has answered there", static)
	case static != "":
		return reconcile.Done("Configured", "without DHCP, the address of %s is the configured one, and was not observed", static)
	}
	return reconcile.Done("LeasesSeen", "every port has taken its lease")
}

// observe sets a's address. One that is known outlasts its lease, as it does a power cycle.
func (s *sightings) observe(i *api.Instance, a *api.AttachmentStatus, subnet *api.Subnet, recorded *fabric.Lease, polled []fabric.Lease) {
	name, was, added := fmt.Sprintf("port %s (%s)", a.Interface, a.MAC), a.Address, resource.AddedLater(i, *a)
	if a.VLAN != 0 {
		name = fmt.Sprintf("VLAN %d of %s", a.VLAN, name)
	}
	s.visible = s.visible || s.hears
	var leases []string
	if recorded != nil && recorded.Boot == s.boot {
		s.alive, s.firmware = s.alive || !recorded.Firmware, s.firmware || recorded.Firmware
	}
	// A record with a mark has no address: it says in which boot the polled leases were taken.
	if recorded != nil && !recorded.Firmware && recorded.Mark == "" {
		leases = append(leases, recorded.Address)
	}
	awaited := "a lease on " + name
	if dhcp := subnet.Spec.DHCP; dhcp != nil && !*dhcp {
		if len(leases) > 0 || !s.hears || s.boot == 0 || added {
			a.Address = a.ReservedAddress
		}
		s.configured, awaited = append(s.configured, name), "an answer from "+a.ReservedAddress+" on "+name
	} else {
		s.visible = s.visible || recorded != nil
		for _, lease := range polled {
			leases = append(leases, lease.Address)
		}
		// The port may have leases of its other attachments, and of those that it had before.
		if a.VLAN != 0 || added || slices.ContainsFunc(i.Status.NetworkAttachments, func(other api.AttachmentStatus) bool { return other.MAC == a.MAC && other.VLAN != 0 }) {
			leases = slices.DeleteFunc(leases, func(lease string) bool {
				address, _ := choose([]string{lease}, subnet.Spec.IPv4CIDR)
				return address == "" || a.ReservedAddress != "" && address != a.ReservedAddress
			})
		}
		if len(leases) > 0 {
			var problem string
			if a.Address, problem = choose(leases, subnet.Spec.IPv4CIDR); problem != "" {
				s.invalid = append(s.invalid, "the lease of "+name+" "+problem)
			}
		}
	}
	switch {
	case resource.AwaitsAddress(i, *a) && added:
		s.missing = append(s.missing, awaited+", which is not on the config drive and has to be set in the guest")
	case resource.AwaitsAddress(i, *a):
		s.missing = append(s.missing, awaited)
	case a.Address == "":
		s.unset = append(s.unset, name)
	}
	s.changed = s.changed || a.Address != was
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
		case !resource.UsableAddresses(subnet).Contains(a):
			problem = "is no host address of its subnet " + cidr
		default:
			return a.String(), ""
		}
	}
	return "", problem
}

// await counts the deadline from the condition, so a restart does not reset it.
func (d *discovery) await(i *api.Instance, was api.LeaseWait, awaited string, firmware bool) reconcile.Result {
	if i.Status.Power == api.PowerOff {
		return reconcile.Waiting("PoweredOff", "the host is off; once it is on, Metalbus waits for %s", awaited)
	}
	advice := "Check that the image boots and follows the config drive's network data, which CoreOS images do not"
	if firmware {
		awaited += " (so far only the host's firmware has asked)"
		advice = "Check that the image can boot, and in the host's boot mode"
	}
	deadline := time.Duration(d.Config.Networking.LeaseDeadline)
	left := deadline
	if was == api.LeaseAwaited {
		left -= resource.Now().Sub(i.Status.Condition(condition).LastUpdateTime)
	}
	if was != api.LeaseOverdue && left > 0 {
		i.Status.LeaseWait = api.LeaseAwaited
		return reconcile.Waiting("WaitingForLease", "waiting for %s", awaited).After(left)
	}
	i.Status.LeaseWait = api.LeaseOverdue
	overdue := reconcile.Waiting("LeaseOverdue", "after %s, still waiting for %s. %s", deadline, awaited, advice)
	if was != api.LeaseOverdue {
		return overdue.As(events.Overdue)
	}
	return overdue
}
