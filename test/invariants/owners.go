package invariants

import (
	"cmp"
	"encoding/json"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// tenure is one owner's time on one host.
type tenure struct{ host, uid string }

// owners is who has what, by the log.
type owners struct {
	// hostsOf counts the hosts that each uid owns.
	hostsOf map[string]int
	// dirty gives the uid that has begun to install on a host since its last wipe.
	dirty map[string]string
	// claimed has every tenure, and released those that left the host free for another.
	claimed, released map[tenure]bool
	// holders gives the resource that shows a host or an address as its own.
	holders map[string]api.Object
}

func newOwners() *owners {
	return &owners{
		hostsOf: map[string]int{}, dirty: map[string]string{},
		claimed: map[tenure]bool{}, released: map[tenure]bool{}, holders: map[string]api.Object{},
	}
}

func ownerUID(h *api.Host) string { return cmp.Or(h.Status.Owner, &api.Owner{}).UID }

func (h *history) followHost(before, now *api.Host, v *violations) {
	name, was, is := now.Metadata.Name, ownerUID(before), ownerUID(now)
	if now.Status.Wipe == api.WipeConfirmed || resource.Deleted(now) {
		delete(h.dirty, name)
	}
	if was == is {
		return
	}
	if was != "" && is != "" {
		v.add(1, "host %s went straight from %s to %s", name, was, is)
	}
	if was != "" {
		h.hostsOf[was]--
		if now.Status.Quarantine == nil && !resource.Deleted(now) {
			h.released[tenure{name, was}] = true
			if h.dirty[name] != "" {
				v.add(2, "host %s was released by %s without a confirmed wipe", name, was)
			}
		}
	}
	if is == "" {
		return
	}
	h.claimed[tenure{name, is}] = true
	delete(h.released, tenure{name, is})
	spares := 0
	if i, ok := h.last[is].(*api.Instance); ok && (resource.ReplaceAsked(i) || i.Status.Remediation != nil && i.Status.Remediation.Strategy == api.StrategyReplace) {
		spares = 1
	}
	if h.hostsOf[is]++; h.hostsOf[is] > 1+spares {
		v.add(1, "%s holds %d hosts", is, h.hostsOf[is])
	}
	if is == now.Metadata.UID || now.Status.Adopting {
		return // a recovery, which detaches and wipes, or an adoption, which must do neither
	}
	if user := h.dirty[name]; user != "" && user != is {
		v.add(2, "host %s passed from %s to %s without a confirmed wipe", name, user, is)
	}
	on := cmp.Or(now.Status.Wired, &api.Wired{}).Owner
	if !resource.Echoed(now) {
		on = cmp.Or(on, &now.Status.Wiring.Owner) // a call for it may be in flight
	}
	if on != nil && on.UID != is {
		v.add(2, "host %s passed from %s to %s without a confirmed detach", name, on.UID, is)
	}
}

func staying(i *api.Instance) bool {
	return i.Status.Host != nil && i.Status.Install != nil && i.Status.Leaving == "" && !resource.Deleting(i)
}

func (h *history) followInstance(i *api.Instance) {
	if staying(i) && i.Status.Install.State != api.InstallPlanned {
		h.dirty[i.Status.Host.Name] = i.Metadata.UID
	}
	// The rack's journal tells whether that is true.
	if i.Status.Leaving == api.LeavingUntouched && i.Status.Host != nil && h.dirty[i.Status.Host.Name] == i.Metadata.UID {
		delete(h.dirty, i.Status.Host.Name)
	}
}

// holdings lists what o shows as its own, and no other may.
func holdings(o api.Object) (things []string) {
	if o == nil || resource.Deleting(o) {
		return nil
	}
	switch o := o.(type) {
	case *api.Instance:
		if staying(o) {
			things = append(things, "host "+o.Status.Host.Name)
		}
		for _, a := range o.Status.NetworkAttachments {
			if a.ReservedAddress != "" {
				things = append(things, "address "+a.ReservedAddress+" of subnet "+o.Metadata.Tenant+"/"+a.Subnet)
			}
		}
	case *api.VirtualNetwork:
		if o.Status.IPv6Pool != "" {
			things = append(things, "routed range "+o.Status.IPv6CIDR)
		}
	case *api.Subnet:
		if o.Status.IPv6CIDR != "" {
			things = append(things, "range "+o.Status.IPv6CIDR+" of network "+o.Metadata.Tenant+"/"+o.Spec.VirtualNetwork)
		}
	case *api.ExternalIP:
		if o.Status.Address != "" {
			things = append(things, "external address "+o.Status.Address)
		}
	}
	return things
}

func (h *history) followHoldings(before, now api.Object, v *violations) {
	for _, thing := range holdings(before) {
		if h.holders[thing] == before {
			delete(h.holders, thing)
		}
	}
	for _, thing := range holdings(now) {
		if other := h.holders[thing]; other != nil {
			v.add(1, "%s and %s both have %s", resource.KeyOf(other), resource.KeyOf(now), thing)
		}
		h.holders[thing] = now
	}
}

// checkClaims covers segments, which show in no resource.
func checkClaims(e Evidence, h *history, v *violations) {
	holders := map[string]string{}
	for _, record := range e.Claims {
		if len(record.Data) == 0 {
			delete(holders, record.Subject)
			continue
		}
		var claim struct{ Holder struct{ UID string } }
		if err := json.Unmarshal(record.Data, &claim); err != nil || claim.Holder.UID == "" {
			v.add(1, "the claim %s names no holder: %.200s", record.Subject, record.Data)
		}
		if was := holders[record.Subject]; was != "" && was != claim.Holder.UID {
			v.add(1, "the claim %s went straight from %s to %s", record.Subject, was, claim.Holder.UID)
		}
		holders[record.Subject] = claim.Holder.UID
	}
	for subject, uid := range holders {
		// A forced deletion's claims stay until the equipment confirms.
		if e.Idle && h.gone(uid) && !resource.Forced(h.last[uid]) {
			v.add(5, "the claim %s of deleted %s remains", subject, resource.KeyOf(h.last[uid]))
		}
	}
}
