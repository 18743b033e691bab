package invariants

import (
	"slices"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

// machine is what the journal says of one host.
type machine struct {
	// user is whose system it has held or run since its last wipe, and erased
	// whose that wipe took.
	user, erased api.Owner
	last         *hardware.Action
	// stray is true while it runs the system on its disk in place of the ramdisk.
	stray bool
}

// rack is what the journal says, once it has been replayed.
type rack struct {
	log      *history
	machines map[string]machine
	// tenantOn gives the tenant whose port was first on each segment.
	tenantOn map[string]string
}

// StampOf returns the owner whose stamp the node carried at an action, if any.
func StampOf(a *hardware.Action) api.Owner {
	stamp, _ := a.Extra["metalbus"].(map[string]any)
	text := func(key string) string { s, _ := stamp[key].(string); return s }
	return api.Owner{Tenant: text("tenant"), Name: text("name"), UID: text("uid")}
}

func onSubnet(p hardware.Place) bool { return p.Subnet != "" }

func replayJournal(journal []*hardware.Action, log *history, v *violations) *rack {
	r := &rack{log: log, machines: map[string]machine{}, tenantOn: map[string]string{}}
	for _, a := range journal {
		m, stamp := r.machines[a.Host], StampOf(a)
		r.checkRight(a, stamp, v)
		r.checkDisks(a, stamp, v)
		log.spared.check(a, v)
		m.stray = a.Fallthrough || m.stray && a.Running == hardware.System
		switch a.Kind {
		case hardware.Deploy, hardware.Boot:
			if stamp.UID == "" {
				break // through the BMC, which knows no owner
			}
			if m.user.UID != "" && m.user.UID != stamp.UID && !log.spared.adopted[tenure{a.Host, stamp.UID}] {
				v.add(2, "%s passed from %s to %s without a wipe (action %d)", a.Host, m.user.UID, stamp.UID, a.Seq)
			}
			m.user = stamp
		case hardware.PowerOn:
			if m.last != nil && m.last.Kind == hardware.Deploy && a.Running == hardware.Firmware && len(a.Remains) == 0 {
				m.user = api.Owner{} // no agent started, and the disks are still empty
			}
		case hardware.Wipe:
			if slices.ContainsFunc(a.Places, onSubnet) {
				v.add(2, "%s was wiped while on a tenant's subnet (action %d)", a.Host, a.Seq)
			}
			m.user, m.erased = api.Owner{}, m.user
		}
		r.checkPlaces(a, m, v)
		m.last = a
		r.machines[a.Host] = m
	}
	return r
}

// checkRight holds an action against who had the host, in the back end and in the log.
func (r *rack) checkRight(a *hardware.Action, stamp api.Owner, v *violations) {
	if stamp.UID == "" {
		if a.Kind == hardware.Deploy || a.Kind == hardware.Wipe || a.Kind == hardware.WipeFailed || a.Instance != "" {
			v.add(3, "%s had a %s without a stamp (action %d)", a.Host, a.Kind, a.Seq)
		}
		return
	}
	host, known := find[*api.Host](r.log, api.Fleet, a.Host)
	if !known {
		return
	}
	// Ironic allows each instance_uuid once, so an owner's second node has this one.
	standIn := uuid.NewSHA1(uuid.NameSpaceURL, []byte("metalbus:"+stamp.UID+"/"+host.Status.ExternalID)).String()
	// An adopted node keeps the one that it had.
	inherited, _ := a.Extra["metalbus"].(map[string]any)["inherited"].(string)
	if !slices.Contains([]string{"", stamp.UID, standIn, inherited}, a.Instance) {
		v.add(3, "%s had a %s while it was %s's in the back end (action %d)", a.Host, a.Kind, a.Instance, a.Seq)
	}
	if r.log.whole[host.Metadata.UID] && r.log.whole[stamp.UID] && !r.log.claimed[tenure{a.Host, stamp.UID}] {
		v.add(3, "%s had a %s for %s/%s, which never claimed it (action %d)", a.Host, a.Kind, stamp.Tenant, stamp.Name, a.Seq)
	}
}

// checkPlaces needs no packets: they pass only where ports share a segment, or
// through a machine that is on two.
func (r *rack) checkPlaces(a *hardware.Action, m machine, v *violations) {
	user := m.user
	if slices.ContainsFunc(a.Places, func(p hardware.Place) bool { return p.Provisioning }) {
		// Nothing can keep firmware from falling through to the disk. checkStrays sees that it ends.
		if a.Running == hardware.System && a.Kind != hardware.PowerOn && !m.stray {
			v.add(4, "%s runs a tenant's system on the provisioning network (%s, action %d)", a.Host, a.Kind, a.Seq)
		} else if !r.log.attachFirst && slices.ContainsFunc(a.Places, onSubnet) {
			v.add(4, "%s is on a tenant's subnet and on the provisioning network (%s, action %d)", a.Host, a.Kind, a.Seq)
		}
	}
	tenant := user.Tenant
	for _, place := range a.Places {
		if !onSubnet(place) {
			continue
		}
		if subnet, known := r.log.last[place.Subnet].(*api.Subnet); known {
			if tenant == "" {
				tenant = subnet.Metadata.Tenant
			}
			if tenant != subnet.Metadata.Tenant || !r.mayUse(user, subnet) {
				v.add(4, "%s, of %s/%s, is on %s (%s, action %d)", a.Host, tenant, user.Name, resource.KeyOf(subnet), a.Kind, a.Seq)
			}
		}
		switch first := r.tenantOn[place.Subnet]; {
		case first == "":
			r.tenantOn[place.Subnet] = tenant
		case tenant != "" && tenant != first:
			v.add(4, "tenants %s and %s share the segment %s (%s, action %d)", first, tenant, place.Subnet, a.Host, a.Seq)
		}
	}
}

func (r *rack) checkStrays(v *violations) {
	for name, m := range r.machines {
		if m.stray {
			v.add(4, "%s is left running a tenant's system in place of the ramdisk", name)
		}
	}
}

// mayUse allows any subnet that the instance has ever asked for. Those that it has given up
// are checked once it is at rest.
func (r *rack) mayUse(user api.Owner, subnet *api.Subnet) bool {
	_, known := r.log.last[user.UID].(*api.Instance)
	return !known || !r.log.whole[user.UID] || r.log.askedFor[[2]string{user.UID, subnet.Metadata.Name}]
}
