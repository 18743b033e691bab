package networking

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

func keyFrom[T api.Object](who api.Object, name string) resource.Key {
	var none T
	if api.KindOf(none).Fleet {
		return resource.KeyFor[T](api.Fleet, name)
	}
	return resource.KeyFor[T](tenant(who), name)
}

// follow reads a resource, and wakes who when it changes.
func follow[T api.Object](s *networking, who api.Object, key resource.Key) (T, bool) {
	s.board.Await(resource.KeyOf(who), key.String())
	return eventlog.Get[T](s.Log, key.Tenant, key.Name)
}

// find resolves the name in a field of who's spec.
func find[T api.Object](s *networking, who api.Object, field, name string) (T, error) {
	key := keyFrom[T](who, name)
	o, ok := follow[T](s, who, key)
	if ok {
		return o, nil
	}
	message := fmt.Sprintf("%s: %q does not exist", field, name)
	if key.Tenant != api.Fleet {
		message += " in tenant " + key.Tenant
	}
	if names := s.names[key.Kind](key.Tenant); len(names) > 0 {
		s.board.Await(resource.KeyOf(who), namesTopic(key.Kind, key.Tenant))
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

// claimedOne reads something that a claim keeps in being.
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

// byAge puts the older first.
func byAge[T api.Object](a, b T) int {
	return cmp.Or(a.Head().Metadata.CreatedAt.Compare(b.Head().Metadata.CreatedAt), cmp.Compare(uid(a), uid(b)))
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
