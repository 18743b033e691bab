package provisioning

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	factPrefix       = resource.FactPrefix
	inventoryWriters = 16
	takenText        = "someone else holds it in the back end"
)

// inventory is the Host records as they were before the back end was read.
// Changes are saved against these, so that a list which a claim or a release
// has overtaken changes nothing.
type inventory struct {
	*provisioner
	byID  map[string]*eventlog.Entry
	names map[string]bool
	// inTransit has the uids and ids of those whose node the inventory service is adding or removing.
	inTransit map[string]bool
	// inUse has the hosts that may hold a tenant's system.
	inUse machines
}

func (p *provisioner) beginInventory() *inventory {
	inv := &inventory{provisioner: p, byID: map[string]*eventlog.Entry{}, names: map[string]bool{}, inTransit: map[string]bool{}, inUse: newMachines()}
	for _, entry := range p.Log.Entries(api.KindOf(&api.Host{})) {
		if !entry.Exists() {
			continue
		}
		h := entry.Object.(*api.Host)
		if inv.names[h.Metadata.Name] = true; h.Status.ExternalID == "" || resource.Leaving(h) {
			inv.inTransit[h.Metadata.UID], inv.inTransit[h.Status.ExternalID] = true, true
			continue
		}
		inv.byID[h.Status.ExternalID] = entry
		if h.Status.Owner != nil || h.Status.Quarantine != nil {
			inv.inUse.add(h)
		}
	}
	return inv
}

// update brings the records in line with hosts. It is not complete if some
// changed meanwhile.
func (inv *inventory) update(ctx context.Context, hosts []backend.Host, interfaces map[string][]api.Interface) (complete bool, err error) {
	var (
		writers   errgroup.Group
		overtaken atomic.Bool
	)
	writers.SetLimit(inventoryWriters)
	save := func(prev *eventlog.Entry, h *api.Host, what events.What) {
		writers.Go(func() error {
			err := inv.save(ctx, prev, h, what)
			if errors.Is(err, eventlog.ErrConflict) {
				overtaken.Store(true)
				_, err = inv.Log.Read(ctx, prev.Key)
			}
			return err
		})
	}
	absent := maps.Clone(inv.byID)
	for _, found := range hosts {
		delete(absent, found.ID)
	}
	formerRecord := formerRecords(absent)
	for _, found := range hosts {
		ports, prev := interfaces[found.ID], inv.byID[found.ID]
		if inv.inTransit[found.ID] || found.EnrolledFor != "" && inv.inTransit[found.EnrolledFor] {
			continue
		}
		if prev == nil && found.Selected {
			prev = formerRecord(found, ports)
		}
		switch {
		case prev != nil && inv.outdated(prev.Object.(*api.Host), found, ports):
			h := prev.Copy().(*api.Host)
			save(prev, h, inv.describe(h, found, ports))
		case prev == nil && found.Selected:
			h := inv.newHost(found)
			inv.describe(h, found, ports)
			if prev := inv.Log.Peek(resource.KeyOf(h)); !prev.Exists() {
				save(prev, h, events.Discovered)
			}
		}
	}
	// A record outlives its node: a short list must not lose the operator's
	// cordon and labels, and an empty database must not free anything.
	for _, prev := range absent {
		if !resource.Unavailable(prev.Object.(*api.Host), resource.ReasonMissing) {
			h := prev.Copy().(*api.Host)
			setUnavailable(h, resource.ReasonMissing, "the back end no longer has it; it is left as it is")
			save(prev, h, events.Vanished)
		}
	}
	err = writers.Wait()
	return err == nil && !overtaken.Load(), err
}

// formerRecords returns a function that finds, and takes out of absent, the
// record of a free host that has been enrolled anew, by its ports or its name.
func formerRecords(absent map[string]*eventlog.Entry) func(backend.Host, []api.Interface) *eventlog.Entry {
	byPorts, byName := newMachines(), map[string]*api.Host{}
	for _, entry := range absent {
		if h := entry.Object.(*api.Host); h.Status.Owner == nil && h.Status.Quarantine == nil && offTenantNetworks(h) {
			byPorts.add(h)
			byName[h.Metadata.Name] = h
		}
	}
	return func(found backend.Host, ports []api.Interface) *eventlog.Entry {
		h, _ := byPorts.find(ports)
		if h = cmp.Or(h, byName[found.Name]); h == nil {
			return nil
		}
		defer delete(absent, h.Status.ExternalID)
		return absent[h.Status.ExternalID]
	}
}

// outdated spares the many hosts that have not changed a deep copy and their encoding.
func (inv *inventory) outdated(h *api.Host, found backend.Host, interfaces []api.Interface) bool {
	draft := *h
	inv.describe(&draft, found, interfaces)
	return !reflect.DeepEqual(&draft, h)
}

// save gives an orphan that is new two events, so that its quarantine has one of
// its own. It is free in neither.
func (inv *inventory) save(ctx context.Context, prev *eventlog.Entry, h *api.Host, what events.What) (err error) {
	log := inv.Log.Declare(inventoryWrites)
	if what == events.Discovered && h.Status.Quarantine != nil {
		found := *h
		found.Status.Unavailable, found.Status.Quarantine = h.Status.Quarantine, nil
		if prev, err = log.Save(ctx, prev, &found, what); err != nil {
			return err
		}
		what = events.Quarantined
	}
	_, err = log.Save(ctx, prev, h, what)
	return err
}

func (inv *inventory) newHost(found backend.Host) *api.Host {
	name := hostName(found, inv.names)
	inv.names[name] = true
	h := &api.Host{Status: api.HostStatus{Backend: inv.Hosts.Name(), ExternalID: found.ID}}
	h.Metadata = api.Metadata{Tenant: api.Fleet, Name: name, UID: uuid.NewString(), Generation: 1, CreatedAt: resource.Now()}
	return h
}

// hostName is the back end's name where that is a free DNS label. Any other is
// made one, with a digest of the id so that it cannot collide.
func hostName(found backend.Host, taken map[string]bool) string {
	if resource.IsName(found.Name) && !taken[found.Name] {
		return found.Name
	}
	stem := cmp.Or(resource.NameLike(found.Name, 50), "host")
	for sum := sha256.Sum256([]byte(found.ID)); ; sum = sha256.Sum256(sum[:]) {
		if name := fmt.Sprintf("%s-%x", stem, sum[:4]); !taken[name] {
			return name
		}
	}
}

// describe sets what the back end says of a host. It changes nothing that h points to.
func (inv *inventory) describe(h *api.Host, found backend.Host, interfaces []api.Interface) events.What {
	labels := map[string]string{}
	for key, value := range h.Metadata.Labels {
		if !strings.HasPrefix(key, factPrefix) {
			labels[key] = value
		}
	}
	for key, value := range found.Facts {
		labels[factPrefix+key] = value
	}
	h.Metadata.Labels, h.Status.HostType, h.Status.ExternalID = labels, cmp.Or(h.Spec.HostType, found.Type), found.ID
	h.Status.InspectedAt, interfaces = found.InspectedAt, inv.portsOf(h, interfaces)
	resource.AddHardwareLabels(labels, inv.partsOf(h))
	if h.Status.Owner == nil {
		inv.noteUse(&h.Status, found)
	}
	// Networking needs every port that it may have attached, to detach it.
	// A server that is being enrolled has had none attached, and may be waiting for its cabling to be put right.
	neverAttached := modeOf(h) == api.WiringKept || h.Status.Stage == api.StageToErase
	if offTenantNetworks(h) || neverAttached || modeOf(h) == api.WiringIsolated && resource.Echoed(h) && len(interfaces) > 0 {
		h.Status.Interfaces = interfaces
	} else {
		h.Status.Interfaces = withNewCards(h.Status.Interfaces, interfaces)
	}
	what := events.Progressed
	if stamp := found.Stamp; stamp != nil && !found.Foreign && h.Status.Owner == nil && h.Status.Quarantine == nil {
		h.Status.Quarantine = notice(resource.ReasonOrphaned,
			fmt.Sprintf("it carries the stamp of instance %s/%s, and there is no record of that claim; it is left as it is", stamp.Tenant, stamp.Name))
		what = events.Quarantined
	}
	if resource.Unavailable(h, resource.ReasonDuplicate) && h.Status.Quarantine == nil && inv.duplicate(h) == "" {
		// Giving up the other record has neither stopped nor wiped the machine.
		h.Status.Quarantine = notice(resource.ReasonDuplicate, "it had the MAC address of a host in use, and may still hold that tenant's system")
		what = events.Quarantined
	}
	reason, message := inv.whyUnavailable(h, found)
	if reason == reasonTaken && h.Status.Owner != nil && !resource.Unavailable(h, reason) {
		what = events.Vanished
	}
	setUnavailable(h, reason, message)
	return what
}

// noteUse also tells the other services, which do not know what the operator accepts.
func (inv *inventory) noteUse(status *api.HostStatus, found backend.Host) {
	if found.Foreign {
		status.LastWipe = nil // it says nothing of what someone else leaves on the disks
	}
	if status.Used = found.Used; status.LastWipe != nil {
		status.Used = !resource.Suffices(status.LastWipe.Erasure, inv.Hosts.AcceptsUnprovenWipe())
	}
}

// lostStamp is true of a node that was enrolled anew under a running instance.
// An owner asks for wiring only after it has stamped the host, and takes the
// stamp off only after the wipe.
func lostStamp(h *api.Host, found backend.Host) bool {
	owner, wiring := h.Status.Owner, h.Status.Wiring
	stamped := owner != nil && !resource.Recovering(h) && wiring != nil && wiring.Owner == *owner && h.Status.Wipe != api.WipeConfirmed
	return stamped && (found.Stamp == nil || found.Stamp.UID != owner.UID)
}

func (inv *inventory) whyUnavailable(h *api.Host, found backend.Host) (reason, message string) {
	switch {
	case resource.Unavailable(h, resource.ReasonDuplicate) && h.Status.Quarantine == nil:
		return resource.ReasonDuplicate, inv.duplicate(h)
	case found.Foreign:
		return reasonTaken, takenText
	case lostStamp(h, found):
		return reasonTaken, "the back end has lost its owner's stamp; it is left as it is"
	case found.BMCLost:
		return resource.ReasonBMCLost, "the back end cannot reach its BMC"
	case found.Maintenance && resource.Begun(h.Status.Maintenance): // which is Metalbus's own, and hides the rest
		was := cmp.Or(h.Status.Unavailable, &api.Notice{})
		return was.Reason, was.Message
	case found.Maintenance:
		return resource.ReasonMaintenance, "it is in maintenance in the back end"
	case h.Status.Owner != nil && !resource.Recovering(h) && found.Altered != "":
		return resource.ReasonAltered, found.Altered
	case h.Status.Owner != nil || h.Status.Quarantine != nil:
		return "", ""
	case found.Unusable != "" && found.Selected:
		return resource.ReasonUnusable, found.Unusable
	case !found.Idle && !resource.NewToBackend(h) || !found.Selected:
		return reasonNotFree, "its state in the back end is " + found.State
	}
	if message = inv.duplicate(h); message != "" {
		return resource.ReasonDuplicate, message
	}
	return "", ""
}

// duplicate says which host in use a free one may be a second record of.
func (inv *inventory) duplicate(h *api.Host) string {
	if other, mac := inv.inUse.find(h.Status.Interfaces); other != nil {
		return fmt.Sprintf("it has the MAC address %s of host %s, which may hold a tenant's system", mac, other.Metadata.Name)
	}
	return ""
}

func setUnavailable(h *api.Host, reason, message string) {
	switch {
	case resource.Disputed(h): // only the operator ends that
	case reason == "":
		h.Status.Unavailable = nil
	case resource.Unavailable(h, reason):
		same := *h.Status.Unavailable
		same.Message, h.Status.Unavailable = message, &same
	default:
		h.Status.Unavailable = notice(reason, message)
	}
}
