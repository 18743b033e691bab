package provisioning

import (
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	// instanceWrites are those of an instance's steps. Healthy is health-watcher's,
	// but for its first copy, which assignHost makes.
	instanceWrites = eventlog.Writes{
		Fields: []string{
			"status.host", "status.nextHost", "status.hostUnavailable", "status.install", "status.attempts", "status.leaving", "status.repairDone",
			"status.power", "status.powerFault", "status.boot", "status.restartTrigger", "status.forceOffTrigger", "status.shutdownSince",
			"status.maintenance", "status.adoptedAt", "status.replaceTrigger", "status.rescue", "status.rescueRefused", "status.lastWipe",
		},
		Conditions: []string{
			api.ConditionHostAssigned, api.ConditionHostManageable, api.ConditionSpareReserved, api.ConditionHealthy,
			api.ConditionProvisioned, api.ConditionReinstalled, api.ConditionTemplateApplied, api.ConditionPowerSynced,
			api.ConditionMaintenance, api.ConditionReplaced, api.ConditionRescued,
		},
	}
	// ownerWrites are what the owner of a host changes in it.
	ownerWrites = eventlog.Writes{Fields: []string{
		"status.owner", "status.wiring", "status.wipe", "status.lastWipe", "status.used", "status.unavailable", "status.quarantine", "status.lastError",
		"status.adopting", "status.inspection.due",
	}}
	// hostWrites are those of a host's own steps.
	hostWrites = ownerWrites.And(eventlog.Writes{
		Fields:     []string{"metadata.deletion", "status.recoverTrigger", "status.resumeTrigger", "status.stage", "status.inspection"},
		Conditions: []string{api.ConditionRecovered, api.ConditionResumed, api.ConditionInspected},
	})
	blameWrites     = eventlog.Writes{Fields: []string{"status.quarantine"}}
	eraserWrites    = eventlog.Writes{Fields: []string{"status.owner", "status.wiring.owner", "status.lastError", "status.inspection.due"}, Conditions: []string{api.ConditionRecovered}}
	inventoryWrites = eventlog.Writes{Fields: []string{
		"metadata", "status.backend", "status.externalID", "status.hostType", "status.interfaces", "status.inspectedAt",
		"status.used", "status.lastWipe", "status.unavailable", "status.quarantine",
	}}
)
