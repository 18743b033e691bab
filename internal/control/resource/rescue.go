package resource

import "github.com/metalbus/metalbus/pkg/api"

// InRescue is true from the request for a rescue until the disk boots again.
// Someone is mending the instance then, so nothing may restart, reinstall or
// replace it unasked.
func InRescue(i *api.Instance) bool { return IsSet(i.Spec.Rescue) || i.Status.Rescue != nil }
