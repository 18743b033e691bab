package networking

import (
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// find resolves the name in a field of who's spec.
func find[T api.Object](s *networking, who api.Object, field, name string) (T, error) {
	var none T
	key := resource.KeyFor[T](tenant(who), name)
	if api.KindOf(none).Fleet {
		key.Tenant = api.Fleet
	}
	o, ok := eventlog.Follow[T](s.reader(who), key.Tenant, name)
	if ok {
		return o, nil
	}
	message := fmt.Sprintf("%s: %q does not exist", field, name)
	if key.Tenant != api.Fleet {
		message += " in tenant " + key.Tenant
	}
	// Names are listed only while they are few enough to help.
	const few = 8
	if term := path(key.Tenant, key.Kind); s.siblings.Count(term) > 0 && s.siblings.Count(term) <= few {
		var names []string
		for _, sibling := range s.siblings.Follow(s.reader(who), term) {
			names = append(names, nameOf(sibling))
		}
		slices.Sort(names)
		message += " (there are: " + strings.Join(names, ", ") + ")"
	}
	return o, waiting(api.KindOf(o).Name+"NotFound", "%s", message)
}

// findLasting is find for something that is not being deleted.
func findLasting[T api.Object](s *networking, who api.Object, field, name string) (T, error) {
	o, err := find[T](s, who, field, name)
	if err == nil && resource.Deleting(o) {
		err = waiting(api.KindOf(o).Name+"Deleting", "%s: %q is being deleted", field, name)
	}
	return o, err
}

// findReady is find for something that who may start to use.
func findReady[T api.Object](s *networking, who api.Object, field, name string) (T, error) {
	o, err := findLasting[T](s, who, field, name)
	if err == nil && !o.Common().IsTrue(api.ConditionReady) {
		err = notReady(o, field)
	}
	return o, err
}

func notReady(o api.Object, field string) error {
	message := fmt.Sprintf("%s: %q is not ready", field, nameOf(o))
	if why := o.Common().Condition(api.ConditionReady).Message; why != "" {
		message += ": " + why
	}
	return waiting(api.KindOf(o).Name+"NotReady", "%s", message)
}

// claimedOne reads a resource that must exist, because there is a claim on it.
func claimedOne[T api.Object](s *networking, tenant, name string) (T, error) {
	o, ok := eventlog.Get[T](s.Log, tenant, name)
	if !ok {
		return o, fmt.Errorf("%s is in use, yet has no record", resource.KeyFor[T](tenant, name))
	}
	return o, nil
}

// gone reports whether the view lacks the party's resource.
func (s *networking) gone(p claims.Party) bool {
	e := s.Log.Peek(p.Key())
	return !e.Exists() || uid(e.Object) != p.UID
}

// instanceOn gives the instance that a host was last wired for, or nil.
func (s *networking) instanceOn(host string) *api.Instance {
	h, ok := eventlog.Get[*api.Host](s.Log, api.Fleet, host)
	if !ok || h.Status.Wiring == nil {
		return nil
	}
	owner := h.Status.Wiring.Owner
	if i, ok := eventlog.Get[*api.Instance](s.Log, owner.Tenant, owner.Name); ok && uid(i) == owner.UID {
		return i
	}
	return nil
}
