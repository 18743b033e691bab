package invariants

import (
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// checkRemains looks for what a deletion has left behind.
func checkRemains(e Evidence, h *history, r *rack, v *violations) {
	quarantined := map[string]bool{}
	for _, o := range h.last {
		if resource.Deleted(o) {
			continue
		}
		meta := o.Head().Metadata
		if meta.Owner != nil && h.gone(meta.Owner.UID) && !resource.Forced(h.last[meta.Owner.UID]) {
			v.add(5, "%s outlives its owner", resource.KeyOf(o))
		}
		if host, ok := o.(*api.Host); ok {
			quarantined[host.Status.ExternalID] = host.Status.Quarantine != nil
			if h.gone(ownerUID(host)) {
				v.add(5, "host %s is still claimed by a deleted instance", meta.Name)
			}
		}
	}
	for name, m := range r.machines {
		if h.gone(m.user.UID) && h.released[tenure{name, m.user.UID}] {
			v.add(2, "%s was released, and the rack has not wiped what %s/%s left on it", name, m.user.Tenant, m.user.Name)
		}
	}
	for _, host := range e.Hosts {
		if host.Stamp != nil && h.gone(host.Stamp.UID) && !quarantined[host.ID] {
			v.add(5, "node %s still has the stamp of a deleted instance", host.Name)
		}
	}
	for _, thing := range e.Fabric {
		if h.gone(thing.ID) {
			v.add(5, "the %s of a deleted resource remains at %s", thing.Kind, thing.Where)
		}
	}
	for _, uid := range e.SecretUsers {
		if h.gone(uid) {
			v.add(5, "the stored data of deleted %s remains", resource.KeyOf(h.last[uid]))
		}
	}
}

// checkLosses looks for what is gone though its resource was not deleted.
func checkLosses(e Evidence, h *history, r *rack, v *violations) {
	stored, built := map[string]bool{}, map[string]bool{}
	for _, uid := range e.SecretUsers {
		stored[uid] = true
	}
	for _, thing := range e.Fabric {
		if thing.Kind != "port" { // which has the stamp of its subnet
			built[thing.ID] = true
		}
	}
	for uid, o := range h.last {
		if !h.steady(o) {
			continue
		}
		if e.Manager != "" && h.managerOf(o) == e.Manager && o.Common().IsTrue(api.ConditionReady) && !built[uid] {
			v.add(5, "%s is gone from the network manager", resource.KeyOf(o))
		}
		i, ok := o.(*api.Instance)
		if !ok {
			continue
		}
		if i.Spec.UserDataDigest+i.Spec.NetworkDataDigest != "" && !stored[uid] {
			v.add(5, "the stored data of %s is gone", resource.KeyOf(i))
		}
		if staying(i) && i.Status.Install.State == api.InstallWritten && i.Spec.Image != nil && i.Spec.Template != api.TemplateNoop {
			if m := r.machines[i.Status.Host.Name]; m.erased.UID == uid && m.user.UID != uid {
				v.add(5, "%s was wiped under %s", i.Status.Host.Name, resource.KeyOf(i))
			}
		}
	}
}

// managerOf names the fabric manager that builds o, if one does.
func (h *history) managerOf(o api.Object) string {
	var class string
	switch o := o.(type) {
	case *api.VirtualNetwork:
		class = o.Status.NetworkClass
	case *api.Subnet:
		if network, ok := find[*api.VirtualNetwork](h, o.Metadata.Tenant, o.Spec.VirtualNetwork); ok {
			class = network.Status.NetworkClass
		}
	}
	return h.managerOfClass(class)
}

func (h *history) managerOfClass(class string) string {
	if c, ok := find[*api.NetworkClass](h, api.Fleet, class); ok {
		return c.Spec.FabricManager
	}
	return ""
}
