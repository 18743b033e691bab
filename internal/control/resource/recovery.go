package resource

import "github.com/metalbus/metalbus/pkg/api"

// Recovering reports whether a host is being wiped with no instance on it. It
// then names itself as its owner, so that no instance can claim it meanwhile.
func Recovering(h *api.Host) bool {
	return h.Status.Owner != nil && h.Status.Owner.UID == h.Metadata.UID
}
