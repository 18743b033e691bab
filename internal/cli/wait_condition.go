package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// waitCondition is the value of --for.
type waitCondition struct {
	created, deleted bool
	// holds judges a resource that exists.
	holds func(client.Resource) (bool, error)
}

func parseWaitCondition(text string) (waitCondition, error) {
	switch how, what, _ := strings.Cut(text, "="); {
	case strings.EqualFold(text, "create"):
		return waitCondition{created: true}, nil
	case strings.EqualFold(text, "delete"):
		return waitCondition{deleted: true}, nil
	case strings.EqualFold(how, "condition") && what != "":
		return hasCondition(what)
	case strings.EqualFold(how, "jsonpath") && what != "":
		return hasField(what)
	}
	return waitCondition{}, errors.New("--for: want condition=TYPE, condition=TYPE=STATUS, jsonpath={PATH}, jsonpath={PATH}=VALUE, create or delete")
}

func (w waitCondition) met(t target, item client.Resource) (bool, error) {
	o := item.Object
	gone := o == nil || o.Common().Phase == api.PhaseDeleted || t.uid != "" && o.Head().Metadata.UID != t.uid
	switch {
	case w.deleted:
		return gone, nil
	case w.created:
		return o != nil && o.Common().Phase != api.PhaseDeleted, nil
	case gone:
		return false, &client.FailedError{Kind: t.kind.Token(), Name: t.name, Reason: "Deleted", Message: "it does not exist any more"}
	}
	return w.holds(item)
}

// hasCondition takes the type and the status in any letter case, as kubectl does.
func hasCondition(text string) (waitCondition, error) {
	conditionType, status, given := strings.Cut(text, "=")
	if !given {
		status = string(api.True)
	}
	if !slices.Contains([]string{"true", "false", "unknown"}, strings.ToLower(status)) {
		return waitCondition{}, errors.New("--for: a condition's status is True, False or Unknown")
	}
	readiness := strings.EqualFold(conditionType, api.ConditionReady) && strings.EqualFold(status, string(api.True))
	return waitCondition{holds: func(item client.Resource) (bool, error) {
		kind, meta, is := api.KindOf(item.Object), item.Object.Head().Metadata, item.Object.Common()
		switch {
		case kind == hostKind && readiness:
			return false, usageError("a host is never Ready: wait for its phase, as in --for jsonpath='{.status.phase}'=Available")
		case kind != hostKind && is.ObservedGeneration < meta.Generation:
			return false, nil // the conditions speak of an earlier spec
		case readiness && is.Phase == api.PhaseFailed:
			// The goal knows when a failed resource is still on its way.
			_, err := client.Goal{Kind: kind, Name: meta.Name}.Reached(item.Object)
			return false, err
		}
		return slices.ContainsFunc(is.Conditions, func(c api.Condition) bool {
			return strings.EqualFold(c.Type, conditionType) && strings.EqualFold(string(c.Status), status)
		}), nil
	}}, nil
}

// hasField reads {PATH}, {PATH}=VALUE, or either without its braces.
func hasField(text string) (waitCondition, error) {
	template, value, compares := strings.Cut(text, "=")
	if strings.HasPrefix(text, "{") { // a filter in it may have an = of its own
		if template, value, compares = strings.Cut(text, "}="); compares {
			template += "}"
		}
	} else {
		template = "{." + strings.TrimPrefix(template, ".") + "}"
	}
	if _, err := parsePath(template); err != nil {
		return waitCondition{}, fmt.Errorf("--for: %w", err)
	}
	return waitCondition{holds: func(item client.Resource) (bool, error) {
		path, data, err := pathInto(template, item.JSON)
		if err != nil {
			return false, err
		}
		// A list that is still too short for the path's index may yet grow.
		results, _ := path.FindResults(data)
		switch values := slices.Concat(results...); {
		case len(values) == 0 || !compares:
			return len(values) > 0, nil
		case len(values) > 1:
			return false, usageError("--for: %s gives %d values, and only one can be compared", template, len(values))
		default:
			return fmt.Sprint(values[0].Interface()) == value, nil
		}
	}}, nil
}
