// Package hostaction is what the operator can do to a host, by command or over HTTP.
package hostaction

import (
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Action is one change to a host's spec.
type Action struct {
	Verb, Summary string
	// Result follows the host's name, once the change is accepted.
	Result string
	// Fields gives the fields of the spec to set, or an events.FieldError.
	Fields func(*api.Host) (map[string]any, error)
}

// All lists the actions.
func All() []Action {
	return []Action{
		{"cordon", "Keep new instances off a host; one that runs there stays", "cordoned", setCordoned(true)},
		{"uncordon", "Let new instances use a host again", "uncordoned", setCordoned(false)},
		{"accept", "Take a host's changed hardware or cabling as it is, and offer the host again", "is accepted as it is", raiseAcceptTrigger},
		{"recover", "Wipe a quarantined host and make it available, or drop the record of one that is gone", "is being recovered", raiseRecoverTrigger},
		{"resume", "Act on the record of a host that a restore left disputed", "is being resumed", raiseResumeTrigger},
		{"inspect", "Have the back end inspect a host, as soon as it is free", "is to be inspected", raiseInspectTrigger},
		{"retire", "Erase a host once its tenant has left, and remove it from the back end; its record stays", "is to be retired", retire},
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

func refusal(format string, args ...any) error {
	return events.FieldError{Code: events.CodeInvalid, Message: fmt.Sprintf(format, args...)}
}
