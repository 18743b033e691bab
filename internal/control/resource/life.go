package resource

import "github.com/metalbus/metalbus/pkg/api"

// ReasonUnconfirmed is that of IPDiscoveryComplete where the network manager
// cannot tell whether the installed system is running.
const ReasonUnconfirmed = "Unconfirmed"

// AwaitsLife reports whether the instance's latest boot has yet to show a sign
// of life. One that an earlier release started has no boot, and needs none.
func AwaitsLife(i *api.Instance) bool {
	return i.Status.Boot != nil && i.Status.AliveIn != i.Status.Boot.Serial
}
