package resource

import (
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// The obstacles that pass by themselves.
const (
	ObstacleClaimed = "claimed"
	ObstacleNew     = "being checked"
)

// healthGrace is how long a new host is held back for health-watcher to look
// at it. It ends, so that provisioning also works without that service.
const healthGrace = 10 * time.Second

// Obstacle says, in words that follow a count, why no instance can claim the
// host now. It is empty if the host is free.
func Obstacle(h *api.Host) string {
	status := &h.Status
	switch {
	case status.Owner != nil:
		return ObstacleClaimed
	case status.Quarantine != nil:
		return "quarantined"
	case Unavailable(h, ReasonMaintenance):
		return "in maintenance"
	case Unavailable(h, ReasonUnusable):
		return status.Unavailable.Message
	case status.Unavailable != nil:
		return "unavailable"
	case IsSet(h.Spec.Cordoned):
		return "cordoned"
	case status.Health == "Warning" || status.Health == "Critical":
		return status.Health
	case status.Condition(api.ConditionWired).Status == api.False:
		return "with ports that cannot be set"
	case status.Condition(api.ConditionHealthy).Status == "" && time.Since(h.Metadata.CreatedAt) < healthGrace:
		return ObstacleNew
	case status.Used || LacksErasure(h, true): // last, so that it is said only of a host that is otherwise free
		return ObstacleUnerased
	}
	return ""
}
