package events

import (
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
)

const typePrefix = "io.metalbus."

// What is the last part of an event type.
type What string

// Type returns io.metalbus.<kind>.<what>.
func Type(kind api.Kind, what What) string { return typePrefix + kind.Token() + "." + string(what) }

// What can be requested.
const (
	Requested         What = "requested"
	DeletionRequested What = "deletion-requested"
)

// What happens to resources of any kind.
const (
	Created What = "created"
	// Updated is a change that a request made.
	Updated What = "updated"
	// Progressed is a change of status that has no name of its own.
	Progressed What = "progressed"
	Ready      What = "ready"
	Failed     What = "failed"
	Deleting   What = "deleting"
	Deleted    What = "deleted"
	// Overdue is a step that takes longer than expected.
	Overdue What = "overdue"
)

// What happens to instances.
const (
	HostAssigned         What = "host-assigned"
	Provisioned          What = "provisioned"
	DeployFailed         What = "deploy-failed"
	NetworkAttached      What = "network-attached"
	PoweredOn            What = "powered-on"
	PoweredOff           What = "powered-off"
	AddressDiscovered    What = "address-discovered"
	Stopped              What = "stopped"
	HealthChanged        What = "health-changed"
	RemediationRequested What = "remediation-requested"
	Expiring             What = "expiring"
	NetworkDetached      What = "network-detached"
	Wiped                What = "wiped"
)

// What happens to hosts, beside HealthChanged and Wiped.
const (
	Discovered  What = "discovered"
	Claimed     What = "claimed"
	Released    What = "released"
	Quarantined What = "quarantined"
	// Vanished is a host in use that the back end no longer has, or no longer
	// shows as its instance's.
	Vanished What = "vanished"
	Removed  What = "removed"
)

// DriftFound is published on a NetworkClass whose manager holds something of
// ours that has no record.
const DriftFound What = "drift-found"

// StatusEvents lists what can happen to a resource of the kind.
func StatusEvents(kind api.Kind) []What {
	common := []What{Created, Updated, Progressed, Ready, Failed, Overdue, Deleting, Deleted}
	switch kind.New().(type) {
	case *api.Host:
		return []What{Discovered, Updated, Progressed, Claimed, Wiped, Released, HealthChanged, Quarantined, Overdue, Vanished, Removed}
	case *api.Instance:
		return slices.Concat(common, []What{
			HostAssigned, Provisioned, DeployFailed, NetworkAttached, PoweredOn, PoweredOff, AddressDiscovered,
			Stopped, HealthChanged, RemediationRequested, Expiring, NetworkDetached, Wiped,
		})
	case *api.InstancePool:
		return append(common, Expiring)
	case *api.NetworkClass:
		return append(common, DriftFound)
	}
	return common
}
