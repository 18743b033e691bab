package ipdiscovery

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// showsStatedAddress is false while an adopted host's ports are on a network that
// Metalbus cannot see, and once more after they have left it.
func showsStatedAddress(i *api.Instance) bool {
	return i.Spec.Adopt == nil || !resource.PortsKept(i) && (i.Status.AddressesOf != nil || i.Status.PrimaryAddress == "")
}

// showStatedAddress leaves status.addressesOf empty, so nothing is forwarded there.
func showStatedAddress(_ context.Context, i *api.Instance) reconcile.Result {
	status := &i.Status
	if status.PrimaryAddress, status.LifeUnconfirmed = "", resource.PortsKept(i); resource.PortsKept(i) {
		status.PrimaryAddress = i.Spec.Adopt.Address
		if status.Power == api.PowerOn {
			status.AliveIn = bootOf(i)
		}
	}
	return reconcile.Next()
}
