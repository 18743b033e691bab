package action

import (
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func raiseAcceptTrigger(host *api.Host) (map[string]any, error) {
	check := resource.HardwareCheckOf(host)
	if len(check.Changes)+len(check.Miscabled) == 0 {
		return nil, refusal("its hardware and its cabling are as expected, so there is nothing to accept")
	}
	return map[string]any{"acceptTrigger": max(host.Spec.AcceptTrigger, check.AcceptTrigger) + 1}, nil
}
