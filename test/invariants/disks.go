package invariants

import (
	"cmp"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

// disks follows when the log lets a disk be erased or rewritten. Metalbus records
// each such intent first, so the cause must hold in that event, and the rack may
// act only from then until the result is recorded.
type disks struct {
	// consent is true if the operator has accepted less than a proven erase.
	consent   bool
	instances map[string]*api.Instance
	hosts     map[string]*api.Host
	// wipes go by host, and deploys by tenure. An open span is the last, and has no end.
	wipes   map[string][]span
	deploys map[tenure][]span
	// systems has what the log knows of each tenure's installs.
	systems map[tenure]system
	// used has the uids of the hosts that have had an instance or a wipe.
	used map[string]bool
}

type span struct{ from, to time.Time }

type system struct {
	// serial and trigger are as they were when the last write began.
	serial, trigger int64
	// written is true once there is something to lose.
	written bool
}

func newDisks(consent bool) *disks {
	return &disks{
		consent: consent, instances: map[string]*api.Instance{}, hosts: map[string]*api.Host{},
		wipes: map[string][]span{}, deploys: map[tenure][]span{}, systems: map[tenure]system{}, used: map[string]bool{},
	}
}

func opened(spans []span, at time.Time) []span {
	if n := len(spans); n > 0 && spans[n-1].to.IsZero() {
		return spans
	}
	return append(spans, span{from: at})
}

func end(spans []span, at time.Time) {
	if n := len(spans); n > 0 && spans[n-1].to.IsZero() {
		spans[n-1].to = at
	}
}

func within(spans []span, at time.Time) bool {
	for _, s := range slices.Backward(spans) {
		if !at.Before(s.from) {
			return s.to.IsZero() || !at.After(s.to)
		}
	}
	return false
}

func (d *disks) follow(o api.Object, at time.Time, v *violations) {
	switch o := o.(type) {
	case *api.Instance:
		d.followInstance(o, at, v)
		d.instances[o.Metadata.UID] = o
	case *api.Host:
		d.followHost(o, at, v)
		d.hosts[o.Metadata.Name] = o
	}
}

func (d *disks) followInstance(i *api.Instance, at time.Time, v *violations) {
	if i.Status.Host == nil || i.Status.Install == nil {
		return
	}
	key, install := tenure{i.Status.Host.Name, i.Metadata.UID}, i.Status.Install
	s := d.systems[key]
	switch install.State {
	case api.InstallWriting:
		if s.written && install.Serial != s.serial {
			if resource.IsSet(i.Spec.DeletionProtection) {
				v.add(9, "%s is reinstalled though it is protected", resource.KeyOf(i))
			}
			if i.Spec.ReinstallTrigger <= s.trigger {
				v.add(9, "%s is reinstalled though nobody asked", resource.KeyOf(i))
			}
		}
		s.serial, s.trigger = install.Serial, i.Status.Attempts.ReinstallTrigger
		d.deploys[key] = opened(d.deploys[key], at)
	case api.InstallWritten:
		// An instance names a host for a moment after giving it up, and may be given it again.
		h := d.hosts[i.Status.Host.Name]
		s.written = h == nil || ownerUID(h) == i.Metadata.UID
		end(d.deploys[key], at)
	}
	d.systems[key] = s
}

// meansWipe leaves out a host that has only claimed itself, which it does for an inspection too.
func meansWipe(h *api.Host) bool { return h.Status.Wipe == api.WipeRunning }

func (d *disks) followHost(now *api.Host, at time.Time, v *violations) {
	name, owner := now.Metadata.Name, ownerUID(now)
	before, known := d.hosts[name]
	if owner != "" && owner != now.Metadata.UID || now.Status.LastWipe != nil {
		d.used[now.Metadata.UID] = true
	}
	if meansWipe(now) {
		d.wipes[name] = opened(d.wipes[name], at)
	}
	if !known {
		return
	}
	if meansWipe(now) && !meansWipe(before) {
		if lack := d.lackOfCause(now); lack != "" {
			v.add(9, "host %s is wiped %s", name, lack)
		}
	}
	claimed := owner != ownerUID(before) && owner != "" && owner != now.Metadata.UID
	if claimed || now.Status.Wipe == api.WipeConfirmed {
		end(d.wipes[name], at)
	}
	if was := ownerUID(before); was != owner && was != "" {
		delete(d.systems, tenure{name, was})
	}
	if last := now.Status.LastWipe; claimed && last != nil {
		switch {
		case !last.Unproven && len(last.Steps) == 0:
			v.add(10, "host %s passed to %s, and nothing tells what its last wipe did", name, owner)
		case last.Unproven && !d.consent:
			v.add(10, "host %s passed to %s after an unproven wipe, without the operator's consent", name, owner)
		}
	}
}

// lackOfCause says what speaks against the wipe that h begins, if anything does.
func (d *disks) lackOfCause(h *api.Host) string {
	owner := ownerUID(h)
	if owner == h.Metadata.UID {
		last := cmp.Or(h.Status.LastWipe, &api.Wipe{})
		proven := len(last.Steps) > 0 && !last.Unproven || last.Unproven && d.consent
		switch found := h.Status.Enrolment == nil || h.Status.Enrolment.Found; {
		case h.Status.Quarantine != nil && h.Status.RecoverTrigger > 0:
			return ""
		case h.Status.Quarantine != nil:
			return "though nobody asked to recover it"
		case h.Spec.Enrol == api.EnrolAdopt && h.Status.RecoverTrigger == 0 && !d.used[h.Metadata.UID]:
			return "though it is to be adopted"
		case resource.IsSet(h.Spec.Retired), h.Status.Stage == api.StageToErase && !found:
			return ""
		case proven || h.Status.LastWipe == nil && !h.Status.Used:
			return "though nobody asked for that, and no evidence is lacking"
		}
		return ""
	}
	switch i := d.instances[owner]; {
	case owner == "":
		return "for nobody"
	case i == nil:
		return "" // its events have been purged
	case resource.Deleting(i) && resource.IsSet(i.Spec.DeletionProtection):
		return "though " + resource.KeyOf(i).String() + " is protected"
	case resource.Deleting(i), len(i.Status.Attempts.Failures) > 0 && !d.systems[tenure{h.Metadata.Name, owner}].written:
		return ""
	default:
		return "though " + resource.KeyOf(i).String() + " is not deleted, and no first install has failed there"
	}
}

// checkDisks holds what the rack did to a disk against the log's intents, and
// what a tenant's system finds on the disks against the operator's consent.
func (r *rack) checkDisks(a *hardware.Action, stamp api.Owner, v *violations) {
	host, known := find[*api.Host](r.log, api.Fleet, a.Host)
	// Only a host's own record claims it, so another's has enrolled the machine a second time.
	if known && a.Kind == hardware.Wipe && stamp.Tenant == api.Fleet && stamp.Name != a.Host {
		v.add(9, "%s was erased as the host %s (action %d)", a.Host, stamp.Name, a.Seq)
	}
	if !known || stamp.UID == "" {
		return
	}
	d, whole := r.log.disks, r.log.whole[host.Metadata.UID] && r.log.whole[stamp.UID]
	switch {
	case a.Kind == hardware.Deploy && whole && !within(d.deploys[tenure{a.Host, stamp.UID}], a.At):
		v.add(9, "%s was rewritten while %s/%s had no install under way (action %d)", a.Host, stamp.Tenant, stamp.Name, a.Seq)
	case a.Kind == hardware.Wipe && whole && !within(d.wipes[a.Host], a.At):
		v.add(9, "%s was erased while no wipe was under way (action %d)", a.Host, a.Seq)
	}
	if a.Kind != hardware.Deploy && a.Kind != hardware.Boot || a.Fallthrough || d.consent || r.log.spared.adopted[tenure{a.Host, stamp.UID}] {
		return
	}
	for _, uid := range a.Remains {
		if uid != stamp.UID {
			v.add(10, "%s passed to %s/%s with the data of %s on a disk (action %d)", a.Host, stamp.Tenant, stamp.Name, uid, a.Seq)
		}
	}
}
