package action

import (
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func onHosts() []Action {
	return []Action{
		define("cordon", "Keep new instances off a host; one that runs there stays", "cordoned", setCordoned(true)),
		define("uncordon", "Let new instances use a host again", "uncordoned", setCordoned(false)),
		define("accept", "Take a host's changed hardware or cabling as it is, and offer the host again", "is accepted as it is", raiseAcceptTrigger),
		define("recover", "Wipe a quarantined host and make it available, or drop the record of one that is gone", "is being recovered", raiseRecoverTrigger),
		define("resume", "Act on the record of a host that a restore left disputed", "is being resumed", raiseResumeTrigger),
		define("inspect", "Have the back end inspect a host, as soon as it is free", "is to be inspected", raiseInspectTrigger),
		define("retire", "Erase a host once its tenant has left, and remove it from the back end; its record stays", "is to be retired", retire),
	}
}

func setCordoned(cordoned bool) func(*api.Host) (map[string]any, error) {
	return func(*api.Host) (map[string]any, error) { return map[string]any{"cordoned": cordoned}, nil }
}

func raiseResumeTrigger(host *api.Host) (map[string]any, error) {
	if !resource.Disputed(host) {
		return nil, refusal("it is not disputed, so there is nothing to resume")
	}
	return map[string]any{"resumeTrigger": max(host.Spec.ResumeTrigger, host.Status.ResumeTrigger) + 1}, nil
}

func raiseRecoverTrigger(host *api.Host) (map[string]any, error) {
	if resource.Disputed(host) {
		return nil, refusal("it is disputed since a restore: `metalbus host resume` comes first")
	}
	gone := host.Status.Owner == nil && resource.Unavailable(host, resource.ReasonMissing)
	if host.Status.Quarantine == nil && !gone && (host.Status.Stage != api.StageToAdopt || host.Status.Owner != nil) {
		return nil, refusal("it is %s, not quarantined, so there is nothing to recover", host.Status.Phase)
	}
	return map[string]any{"recoverTrigger": max(host.Spec.RecoverTrigger, host.Status.RecoverTrigger) + 1}, nil
}
