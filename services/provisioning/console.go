package provisioning

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/pkg/api"
)

func (p *provisioner) noConsoleToAwait(i *api.Instance) bool {
	return wantedPower(i) == api.PowerOff || i.Status.Power == api.PowerOn || p.consoles.Awaited(i)
}

// awaitConsole keeps a boot's first lines from being lost. The keeper of the consoles ends the wait.
func awaitConsole(context.Context, *api.Instance) reconcile.Result { return reconcile.Pause() }
