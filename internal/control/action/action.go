// Package action lists the changes to a spec that are asked for by a verb, such as
// restart or cordon, since what they set depends on the resource as it is.
package action

import (
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// Action is one change to a spec.
type Action struct {
	Verb, Summary string
	// Result follows the resource's name, once the change is accepted.
	Result string
	// Fields gives the fields of the spec to set, or an events.FieldError.
	Fields func(api.Object) (map[string]any, error)
	// Forced gives the further fields of a forced action. It is nil if there is no such thing.
	Forced func(api.Object) map[string]any
}

// Of lists the actions on resources of a kind.
func Of(kind api.Kind) []Action {
	switch kind.New().(type) {
	case *api.Host:
		return onHosts()
	case *api.Instance:
		return onInstances()
	}
	return nil
}

func define[T api.Object](verb, summary, result string, fields func(T) (map[string]any, error)) Action {
	return Action{Verb: verb, Summary: summary, Result: result, Fields: func(o api.Object) (map[string]any, error) { return fields(o.(T)) }}
}

func refusal(format string, args ...any) error {
	return events.FieldError{Code: events.CodeInvalid, Message: fmt.Sprintf(format, args...)}
}
