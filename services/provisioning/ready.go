package provisioning

import (
	"context"
	"slices"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// declareReady follows the steps that made the host imaged, attached and powered.
func declareReady(_ context.Context, i *api.Instance) reconcile.Result {
	status := &i.Status
	switch {
	case !status.IsTrue(api.ConditionNetworkAttachmentsReady):
		return awaitNetworking(i, "Attaching", attachingText)
	case status.Wiring.Generation != i.Metadata.Generation && status.AttachmentsDeferred != i.Metadata.Generation:
		// Networking has yet to see an edit. That is no reason to look unready.
		return reconcile.Pause()
	case status.Power == api.PowerOff:
		return reconcile.Waiting(resource.ReasonHalted, "the host is off, as spec.runStrategy asks").In(api.PhaseStopped)
	case resource.PortsKept(i):
		return reconcile.Done("Running", "%s is on, and its ports are where they were found; Metalbus cannot see its system there", status.Host.Name)
	case resource.AwaitsLife(i) && hasAddresses(i):
		return awaitCondition(i, api.ConditionIPDiscoveryComplete, "Booting", "the system is starting")
	case resource.AwaitsLife(i) || !status.IsTrue(api.ConditionIPDiscoveryComplete) || !hasAddresses(i):
		return awaitCondition(i, api.ConditionIPDiscoveryComplete, "AwaitingLease", "the host has yet to take its addresses")
	case slices.ContainsFunc(status.NetworkAttachments, func(a api.AttachmentStatus) bool { return a.Primary && a.Address != status.PrimaryAddress }):
		return reconcile.Pause() // ip-discovery has yet to see that another attachment is the primary one
	case i.Spec.AutoExternalIP && status.ExternalAddress == "":
		return awaitCondition(i, api.ConditionExternalAddressReady, "AwaitingExternalAddress", "the external address is not in place")
	}
	if status.Rescue != nil {
		return declareRescued(i)
	}
	if status.LifeUnconfirmed {
		seen := status.Condition(api.ConditionIPDiscoveryComplete)
		return reconcile.Done("Running", "%s is on, with the address %s; %s", status.Host.Name, status.PrimaryAddress, seen.Message)
	}
	return reconcile.Done("Running", "running on %s at %s", status.Host.Name, status.PrimaryAddress)
}

// hasAddresses is true if an earlier boot on these ports has taken them all.
func hasAddresses(i *api.Instance) bool {
	s := &i.Status
	return s.AddressesOf != nil && *s.AddressesOf == s.Wiring.Handover &&
		!slices.ContainsFunc(s.NetworkAttachments, func(a api.AttachmentStatus) bool { return resource.AwaitsAddress(i, a) })
}
