package ironic

import (
	"context"
	"fmt"
	"net/http"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

// repairReason marks the maintenance that `metalbus host maintain` sets. Without
// it Ironic's power sync would switch off a host that a technician has started.
const repairReason = "Metalbus has this node out for repair"

var _ backend.Maintainer = (*Driver)(nil)

// SetMaintenance implements backend.Maintainer.
func (d *Driver) SetMaintenance(ctx context.Context, id string, on bool) (err error) {
	defer backend.Measure(ctx, "set_maintenance")(&err)
	n, err := d.read(ctx, id)
	if err != nil {
		return err
	}
	r := request{version: versionPower, method: http.MethodDelete, path: "nodes/" + n.UUID + "/maintenance"}
	ours := n.Maintenance && n.MaintenanceReason == repairReason
	switch {
	case on == ours, on && (n.Maintenance || n.parked || n.foreign() || n.stamp() == nil && !d.free(n)):
		return nil
	case on && n.TargetPower != "":
		return fmt.Errorf("node %s is being powered: %w", id, backend.ErrBusy)
	case on:
		r.method, r.body = http.MethodPut, map[string]string{"reason": repairReason}
	}
	return d.send(ctx, r)
}
