package provisioning

import (
	"cmp"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// rootDevice is asked once, as the instance gets the host. Its answer is kept in
// status.install, so that no later edit sends a reinstall to another disk.
func (p *provisioner) rootDevice(i *api.Instance, h *api.Host) *api.RootDevice {
	var ofType *api.RootDevice
	if t, ok := eventlog.Get[*api.HostType](p.Log, api.Fleet, i.Spec.HostType); ok && t.Metadata.Deletion == nil {
		ofType = t.Spec.RootDevice
	}
	return cmp.Or(i.Spec.RootDevice, h.Spec.RootDevice, ofType)
}
