package janitor

import (
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// The holds are dropped only at the end of a forced deletion.
var writes = eventlog.Writes{
	Fields:     []string{"metadata.deletion.finishedAt", "status.heldBy", "status.expiry"},
	Conditions: []string{api.ConditionOverdue, api.ConditionExpiring, api.ConditionOwnedResourcesDeleted, api.ConditionReady},
}
