package resource

import "github.com/metalbus/metalbus/pkg/api"

// Echoed reports whether networking has carried out the last wiring that was
// asked of it for the host. None is outstanding on a host that never had one.
func Echoed(h *api.Host) bool {
	asked, done := h.Status.Wiring, h.Status.Wired
	return asked == nil || done != nil && done.Epoch == asked.Epoch && done.Mode == asked.Mode
}

// OnSubnets reports whether a mode puts ports on a tenant's subnets.
func OnSubnets(mode api.WiringMode) bool {
	return mode == api.WiringAttached || mode == api.WiringImaging
}
