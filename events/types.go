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
	// Requested creates or updates the resource that is its data.
	Requested What = "requested"
	// PatchRequested changes some fields of a resource. Its data is a JSON merge patch.
	PatchRequested What = "patch-requested"
	// ActionRequested starts, stops or restarts an instance, or acts on a host. Its data
	// is an ActionRequest.
	ActionRequested What = "action-requested"
	// DeletionRequested deletes a resource. Its data, if any, holds preconditions.
	DeletionRequested What = "deletion-requested"
)

// What happens to resources of any kind.
const (
	// Created means that a request made the resource.
	Created What = "created"
	// Updated is a change that a request made.
	Updated What = "updated"
	// Progressed is a change of status that has no name of its own.
	Progressed What = "progressed"
	// Ready means that the resource has reached its goal.
	Ready What = "ready"
	// Failed means that nothing more happens without a change. The condition Failed
	// says why.
	Failed What = "failed"
	// Deleting means that deletion was requested.
	Deleting What = "deleting"
	// Deleted is the last event of a resource.
	Deleted What = "deleted"
	// Overdue is a step that takes longer than expected.
	Overdue What = "overdue"
)

// What happens to instances.
const (
	// HostAssigned means that a host is claimed for the instance.
	HostAssigned What = "host-assigned"
	// Provisioned means that the image is written.
	Provisioned What = "provisioned"
	// DeployFailed means that the image could not be written on one host.
	DeployFailed What = "deploy-failed"
	// NetworkAttached means that the host's ports are on their subnets.
	NetworkAttached What = "network-attached"
	// PoweredOn means that the host is confirmed on.
	PoweredOn What = "powered-on"
	// PoweredOff means that the host is confirmed off.
	PoweredOff What = "powered-off"
	// AddressDiscovered means that the ports have taken their addresses, or one has
	// changed.
	AddressDiscovered What = "address-discovered"
	// Stopped means that the instance is off, as its runStrategy asks.
	Stopped What = "stopped"
	// Rescued means that the rescue system runs, on the instance's addresses.
	Rescued What = "rescued"
	// HealthChanged means that the hardware's health has changed. The condition
	// Healthy has it.
	HealthChanged What = "health-changed"
	// RemediationRequested means that a health policy asks for a repair, or gives
	// notice of a fault.
	RemediationRequested What = "remediation-requested"
	// Expiring means that the time in expiresAt is near.
	Expiring What = "expiring"
	// NetworkDetached means that the host's ports have left the tenant's subnets.
	NetworkDetached What = "network-detached"
	// Wiped means that the host's wipe is confirmed.
	Wiped What = "wiped"
)

// What happens to hosts, beside HealthChanged and Wiped.
const (
	// Discovered is the first event of a host that was found in the back end.
	Discovered What = "discovered"
	// Registered means that the back end has been given the host.
	Registered What = "registered"
	// Inspected means that an inspection of the host has ended well.
	Inspected What = "inspected"
	// Enrolled means that the host's enrolment is complete.
	Enrolled What = "enrolled"
	// Retired means that the host is erased and has left the back end. Its record stays.
	Retired What = "retired"
	// HardwareChanged means that an inspection has found other parts or cables than were expected.
	HardwareChanged What = "hardware-changed"
	// Claimed means that an instance has taken the host.
	Claimed What = "claimed"
	// Reserved means that a reservation has taken the host.
	Reserved What = "reserved"
	// Unreserved means that no reservation holds the host any more.
	Unreserved What = "unreserved"
	// Released means that the host has no owner any more.
	Released What = "released"
	// Quarantined means that the host is out of use until the operator recovers it.
	Quarantined What = "quarantined"
	// Vanished is a host that the back end no longer has, or no longer shows as
	// its instance's.
	Vanished What = "vanished"
	// Removed is the last event of a host whose record the operator has dropped.
	Removed What = "removed"
)

// What happens to a host and to its instance alike.
const (
	// Adopted means that an instance has taken over a server as it was.
	Adopted What = "adopted"
	// MaintenanceScheduled announces a maintenance, or a change of its time or reason.
	MaintenanceScheduled What = "maintenance-scheduled"
	// MaintenanceStarted means that the host is left alone until it is restored.
	MaintenanceStarted What = "maintenance-started"
	// MaintenanceEnded means that the host is restored, or its maintenance called off.
	MaintenanceEnded What = "maintenance-ended"
)

// What happens to network classes.
const (
	// DriftFound means that the class's manager holds something with Metalbus's
	// stamp and no record.
	DriftFound What = "drift-found"
)

// StatusEvents lists what can happen to a resource of the kind.
func StatusEvents(kind api.Kind) []What {
	common := []What{Created, Updated, Progressed, Ready, Failed, Overdue, Deleting, Deleted}
	shared := []What{Adopted, MaintenanceScheduled, MaintenanceStarted, MaintenanceEnded}
	switch kind.New().(type) {
	case *api.Host:
		return slices.Concat([]What{Created, Discovered, Registered, Inspected, Enrolled, Retired, Deleting, Deleted, Updated, Progressed, Claimed, Wiped, Released, Reserved, Unreserved, HealthChanged, HardwareChanged, Quarantined, Overdue, Vanished, Removed}, shared)
	case *api.Instance:
		return slices.Concat(common, shared, []What{
			HostAssigned, Provisioned, DeployFailed, NetworkAttached, PoweredOn, PoweredOff, AddressDiscovered,
			Stopped, Rescued, HealthChanged, RemediationRequested, Expiring, NetworkDetached, Wiped,
		})
	case *api.Hardware:
		return []What{Discovered, Updated, Progressed, Deleted}
	case *api.InstancePool, *api.Reservation:
		return append(common, Expiring)
	case *api.NetworkClass:
		return append(common, DriftFound)
	}
	return common
}
