package resource

import (
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// The obstacles that pass by themselves.
const (
	ObstacleClaimed    = "claimed"
	ObstacleNew        = "being checked"
	ObstacleInspection = "being inspected"
)

const obstacleUnavailable = "unavailable"

// healthGrace is how long a new host is held back for health-watcher to look
// at it. It ends, so that provisioning also works without that service.
const healthGrace = 10 * time.Second

// NewFor says how much longer the host is held back for that.
func NewFor(h *api.Host) time.Duration { return healthGrace - time.Since(h.Metadata.CreatedAt) }

// filters keep a host from every instance. Each is named in words that follow a
// count. The first that applies is the one reported, so lasting ones come first.
var filters = []struct {
	name    string
	applies func(*api.Host) bool
}{
	{ObstacleClaimed, func(h *api.Host) bool { return h.Status.Owner != nil }},
	{"retired", func(h *api.Host) bool { return IsSet(h.Spec.Retired) || Leaving(h) }},
	{"quarantined", func(h *api.Host) bool { return h.Status.Quarantine != nil }},
	{"in maintenance", func(h *api.Host) bool { return HasMaintenance(h) || Unavailable(h, ReasonMaintenance) }},
	{obstacleUnavailable, func(h *api.Host) bool { return h.Status.Unavailable != nil }},
	{"awaiting adoption", AwaitsAdoption},
	{"being enrolled", Enrolling},
	{"with changed hardware or cabling", HardwareHeld},
	{"cordoned", func(h *api.Host) bool { return IsSet(h.Spec.Cordoned) }},
	{"Warning", func(h *api.Host) bool { return h.Status.Health == "Warning" }},
	{"Critical", func(h *api.Host) bool { return h.Status.Health == "Critical" }},
	{"with ports that cannot be set", func(h *api.Host) bool { return h.Status.Condition(api.ConditionWired).Status == api.False }},
	{ObstacleInspection, InspectionDue},
	{ObstacleInspection, HardwareUnchecked},
	{ObstacleNew, func(h *api.Host) bool { return h.Status.Condition(api.ConditionHealthy).Status == "" && NewFor(h) > 0 }},
	// Last, so that it is said only of a host that is otherwise free.
	{ObstacleUnerased, func(h *api.Host) bool { return h.Status.Used || LacksErasure(h, true) }},
}

// Obstacle says why no instance can claim the host now. It is empty if the host is free.
func Obstacle(h *api.Host) string {
	for _, filter := range filters {
		switch {
		case !filter.applies(h):
		case filter.name == obstacleUnavailable && Unavailable(h, ReasonUnusable):
			return h.Status.Unavailable.Message
		default:
			return filter.name
		}
	}
	return ""
}
