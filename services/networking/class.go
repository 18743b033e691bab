package networking

import (
	"context"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func (s *networking) reportClass(_ context.Context, c *api.NetworkClass) reconcile.Result {
	c.Status.Capabilities = nil
	r, err := dispatch(s.Managers, c)
	if err != nil {
		return resultOf(err)
	}
	c.Status.Capabilities = r.capabilities()
	traits, _ := r.traits()
	for capability, has := range map[string]bool{api.CapabilityBonds: traits.Bonds, api.CapabilityTags: traits.Tags, api.CapabilityMultiSwitchLACP: traits.MultiSwitchLACP} {
		if has {
			c.Status.Capabilities = append(c.Status.Capabilities, capability)
		}
	}
	slices.Sort(c.Status.Capabilities)
	reportIsolation(c, r)
	if first := s.defaultClass(c); c.Spec.Default && first != nil && uid(first) != uid(c) {
		return reconcile.Stalled("DuplicateDefault", "spec.default: the older class %q is the default; clear it on one of the two", nameOf(first))
	}
	return reconcile.Done("ManagersFound", "its managers are configured")
}

func reportIsolation(o api.Object, r route) {
	if traits, ok := r.traits(); ok && !traits.Isolates {
		setCondition(o, api.ConditionIsolated, false, "SharedNetwork",
			fmt.Sprintf("the manager %q isolates nothing: all its hosts share one trusted network", r.fabric.Name))
	} else {
		resource.RemoveCondition(o, api.ConditionIsolated)
	}
}

func (s *networking) defaultClass(who api.Object) *api.NetworkClass {
	return resource.DefaultClass(s.classes.Follow(s.reader(who), api.Fleet))
}

// chooseClass resolves spec.networkClass for a network or pool that has none pinned.
func (s *networking) chooseClass(who api.Object, name string) (*api.NetworkClass, route, error) {
	const field = "spec.networkClass"
	if name == "" {
		class := s.defaultClass(who)
		if class == nil {
			return nil, route{}, waiting("NoDefaultClass", "%s is empty, and the operator has made no NetworkClass the default", field)
		}
		name = nameOf(class)
	}
	class, err := findLasting[*api.NetworkClass](s, who, field, name)
	if err != nil {
		return nil, route{}, err
	}
	r, err := dispatch(s.Managers, class)
	if err == nil && !held(class) {
		err = errNotYet
	}
	return class, r, err
}

// pinnedRoute is the route of the class that a network or pool has claimed.
func (s *networking) pinnedRoute(o api.Object) (route, error) {
	pin, ok := s.book.Find(uid(o), kindClass, 0)
	if !ok {
		return route{}, fmt.Errorf("%s has no class yet", resource.KeyOf(o))
	}
	class, err := claimedOne[*api.NetworkClass](s, api.Fleet, pin.Of.Name)
	if err != nil {
		return route{}, err
	}
	return dispatch(s.Managers, class)
}
