package resource

import "github.com/metalbus/metalbus/pkg/api"

// AwaitsLife reports whether the instance's latest boot has yet to show a sign
// of life. One that an earlier release started has no boot, and needs none.
func AwaitsLife(i *api.Instance) bool {
	return i.Status.Boot != nil && i.Status.AliveIn != i.Status.Boot.Serial
}
