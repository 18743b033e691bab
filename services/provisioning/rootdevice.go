package provisioning

import (
	"cmp"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// rootDevice is asked once, as the instance gets the host. Its answer is kept in
// status.install, so that no later edit sends a reinstall to another disk.
func (p *provisioner) rootDevice(i *api.Instance, h *api.Host) *api.RootDevice {
	return cmp.Or(i.Spec.RootDevice, p.operatorsRootDevice(h))
}

func (p *provisioner) operatorsRootDevice(h *api.Host) *api.RootDevice {
	if t, ok := eventlog.Get[*api.HostType](p.Log, api.Fleet, resource.HostTypeName(h.Status.HostType)); ok && t.Metadata.Deletion == nil {
		return cmp.Or(h.Spec.RootDevice, t.Spec.RootDevice)
	}
	return h.Spec.RootDevice
}

// namedRoots has the ids of the hosts whose root disk the operator has named in a way that no boot changes.
func (p *provisioner) namedRoots() map[string]bool {
	named := map[string]bool{}
	for _, h := range eventlog.List[*api.Host](p.Log) {
		if root := p.operatorsRootDevice(h); root != nil && backend.Lasting(*root) {
			named[h.Status.ExternalID] = true
		}
	}
	return named
}
