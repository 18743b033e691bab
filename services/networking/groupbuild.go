package networking

import (
	"context"
	"errors"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
)

// groupBuilders includes the k8s manager beside a fabric one, since no wiring
// carries a group's rules to pods.
func (r route) groupBuilders() (builders []fabric.Groups) {
	for _, m := range r.all() {
		if builder, ok := m.Driver.(fabric.Groups); ok {
			builders = append(builders, builder)
		}
	}
	return builders
}

// atEachBuilder goes on after a failure: one manager's fault must not leave old rules at another.
func (r route) atEachBuilder(call func(fabric.Groups, context.Context, fabric.Group) error, g fabric.Group) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for _, builder := range r.groupBuilders() {
			err = errors.Join(err, call(builder, ctx, g))
		}
		return err
	}
}

func (s *networking) buildGroup(ctx context.Context, g *api.SecurityGroup) error {
	net, err := s.networkNamed(tenant(g), g.Spec.VirtualNetwork)
	if err != nil || net.route.groupBuilders() == nil {
		return err
	}
	if !s.calls.Tried(s.reader(g), net.key) {
		return errNotYet
	}
	want := fabric.Group{ID: uid(g), Name: nameOf(g), Network: net.Network}
	if want.Ingress, err = fabricRules(g.Spec.Ingress); err != nil {
		return err
	}
	if want.Egress, err = fabricRules(g.Spec.Egress); err != nil {
		return err
	}
	for _, n := range s.subnets.Follow(s.reader(g), path(tenant(g), g.Spec.VirtualNetwork)) {
		if built := n.Status.Gateway != ""; built {
			want.Subnets = append(want.Subnets, uid(n))
		}
	}
	slices.Sort(want.Subnets)
	return managerFailed(s.calls.Ensure(ctx, calls.Call{
		For: resource.KeyOf(g), Stage: calls.Group, Want: want, Do: net.route.atEachBuilder(fabric.Groups.EnsureGroup, want),
	}), "build the security group")
}

func (s *networking) removeGroup(ctx context.Context, g *api.SecurityGroup) error {
	if !s.claimed(g, kindNetwork) {
		return nil
	}
	net, err := s.networkNamed(tenant(g), g.Spec.VirtualNetwork)
	if err != nil || net.route.groupBuilders() == nil {
		return err
	}
	which := fabric.Group{ID: uid(g), Name: nameOf(g), Network: net.Network}
	return s.undo(ctx, g, "remove the security group", net.route.atEachBuilder(fabric.Groups.RemoveGroup, which))
}
