package metal3

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

const (
	pausedKey = "baremetalhost.metal3.io/paused"
	// pausedForRepair tells our pause from another's. Metal3 ignores the value.
	pausedForRepair = "metalbus.io/maintenance"
)

var _ backend.Maintainer = (*Driver)(nil)

// SetMaintenance implements backend.Maintainer. Unless it is paused, Metal3
// switches off a host that a technician has started.
func (d *Driver) SetMaintenance(ctx context.Context, id string, on bool) (err error) {
	defer backend.Measure(ctx, "set_maintenance")(&err)
	h, err := d.read(ctx, id)
	if err != nil {
		return err
	}
	var value any
	switch ours := h.Annotations[pausedKey] == pausedForRepair; {
	case on == ours, on && (h.handsOff() != "" || h.othersMark() != "" || !d.sees(h) || h.stamp() == nil && !h.available()):
		return nil
	case on:
		value = pausedForRepair
	}
	patch := encode(map[string]any{"metadata": map[string]any{"resourceVersion": h.ResourceVersion, "annotations": map[string]any{pausedKey: value}}})
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	written, err := d.client.Resource(hostResource).Namespace(h.Namespace).Patch(ctx, h.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsConflict(err) {
		err = backend.ErrBusy
	}
	if err != nil {
		return fmt.Errorf("pause or resume host %s: %w", id, notFound(err))
	}
	_, err = d.hosts.learn(written)
	return err
}
