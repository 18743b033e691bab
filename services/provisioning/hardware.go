package provisioning

import (
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// partsOf gives the host's Hardware, which is empty if it has none. The survey takes
// from it what inventory does, so that the two do not undo each other's writes.
func (p *provisioner) partsOf(h *api.Host) *api.Parts {
	if hw, ok := eventlog.Get[*api.Hardware](p.Log, api.Fleet, h.Metadata.Name); ok && hw.Status.HostUID == h.Metadata.UID {
		return &hw.Status.Parts
	}
	return &api.Parts{}
}

// portsOf completes the back end's ports: first by what the operator states, and then by LLDP.
func (p *provisioner) portsOf(h *api.Host, found []api.Interface) []api.Interface {
	return resource.WithHeardCables(h, resource.WithStatedPorts(found, h.Spec.Ports), p.partsOf(h).NICs)
}
