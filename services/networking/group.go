package networking

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
)

func (s *networking) claimForGroup(ctx context.Context, g *api.SecurityGroup) error {
	parent, err := findReady[*api.VirtualNetwork](s, g, "spec.virtualNetwork", g.Spec.VirtualNetwork)
	if err != nil {
		return err
	}
	return s.use(ctx, g, parent)
}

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

// buildGroup has nothing to do for most managers: a group's rules go with each host's wiring.
func (s *networking) buildGroup(ctx context.Context, g *api.SecurityGroup) error {
	net, err := s.networkNamed(tenant(g), g.Spec.VirtualNetwork)
	if err != nil || net.route.groupBuilders() == nil {
		return err
	}
	if !s.calls.Tried(s.reader(g), net.key) {
		return errNotYet
	}
	want := fabric.Group{ID: uid(g), Name: nameOf(g), Network: net.Network}
	if want.Ingress, want.Egress, err = s.rulesOf(s.reader(g), g, net); err != nil {
		return err
	}
	for _, n := range s.subnets.Follow(s.reader(g), path(tenant(g), g.Spec.VirtualNetwork)) {
		if built := n.Status.Gateway != ""; built {
			want.Subnets = append(want.Subnets, uid(n))
		}
	}
	slices.Sort(want.Subnets)
	return s.ensure(ctx, g, "build the security group", calls.Group, want, net.route.atEachBuilder(fabric.Groups.EnsureGroup, want))
}

func (s *networking) removeGroup(ctx context.Context, g *api.SecurityGroup) error {
	net, err := s.networkNamed(tenant(g), g.Spec.VirtualNetwork)
	if err != nil || net.route.groupBuilders() == nil {
		return err
	}
	which := fabric.Group{ID: uid(g), Name: nameOf(g), Network: net.Network}
	return s.undo(ctx, g, "remove the security group", net.route.atEachBuilder(fabric.Groups.RemoveGroup, which))
}

func (s *networking) reportGroup(_ context.Context, g *api.SecurityGroup) reconcile.Result {
	net, err := s.networkNamed(tenant(g), g.Spec.VirtualNetwork)
	if err != nil {
		return resultOf(err)
	}
	dangling, err := s.checkRules(g, net.route)
	if err != nil {
		return resultOf(err)
	}
	if len(dangling) > 0 {
		setCondition(g, api.ConditionEnforced, false, "RulesOmitted",
			fmt.Sprintf("%d of the rules name no group of VirtualNetwork %q, and open nothing until it has one: %s",
				len(dangling), g.Spec.VirtualNetwork, strings.Join(dangling[:min(len(dangling), 3)], ", ")))
	} else {
		reportEnforcement(g, net.route)
	}
	done := g.Status.IsTrue(api.ConditionReady) && g.Status.ObservedGeneration == g.Metadata.Generation
	if !done && s.lagsSomewhere(g) {
		return reconcile.Waiting("Applying", "the rules are not yet in force on every attachment")
	}
	return reconcile.Done("Applied", "every attachment that uses the group has its rules")
}

func reportEnforcement(g *api.SecurityGroup, r route) {
	omitted := omittedRules(g, r)
	if r.fabric == nil && omitted != "" {
		setCondition(g, api.ConditionEnforced, false, "RulesOmitted", "the other rules apply to the pods that carry the group's label"+omitted)
		return
	}
	if r.fabric == nil && r.groupBuilders() != nil {
		setCondition(g, api.ConditionEnforced, true, "AtPod", "the rules apply to the pods that carry the group's label")
		return
	}
	switch traits, _ := r.traits(); traits.Enforcement {
	case fabric.AtPort:
		setCondition(g, api.ConditionEnforced, true, "AtPort", "the rules apply at each host's port"+omitted)
	case fabric.AtGateway:
		setCondition(g, api.ConditionEnforced, true, "AtGateway", "the rules apply only at the gateway: traffic within a subnet is not filtered"+omitted)
	case fabric.AtEdge:
		setCondition(g, api.ConditionEnforced, true, "AtEdge", "traffic within a subnet is not filtered, and connections are not tracked: "+
			"what only looks like a reply passes too (ICMP, UDP to ports from 32768, TCP without SYN)"+omitted)
	default:
		setCondition(g, api.ConditionEnforced, false, "NotEnforced", fmt.Sprintf("the manager %q filters nothing", r.main().Name)+omitted)
	}
}

// omittedRules is the end of a message, which names the rules that pods do not get. It is empty if they get all.
func omittedRules(g *api.SecurityGroup, r route) string {
	if r.k8s == nil {
		return ""
	}
	partial, ok := r.k8s.Driver.(fabric.PartialGroups)
	var names []string
	for field, rule := range rulesByField(g) {
		if ok && partial.Omits(rule.Protocol) {
			names = append(names, fmt.Sprintf("%s (%s)", field, rule.Protocol))
		}
	}
	if names == nil {
		return ""
	}
	slices.Sort(names)
	return "; for pods these open nothing, and only the protocol all would: " + strings.Join(names, ", ")
}

// lagsSomewhere follows only the first host that lacks g's rules, so an edit
// does not cost a scan for each host.
func (s *networking) lagsSomewhere(g *api.SecurityGroup) bool {
	for _, use := range s.book.On(uid(g)) {
		for _, wired := range s.book.On(use.Holder.UID) {
			if wired.Holder.Kind != kindHost || s.hasRules(wired.Holder.Name, g) {
				continue
			}
			r := s.reader(g)
			r.Await(inForceTopic(wired.Holder.Name))
			_, still := s.book.Follow(r, wired.Of.UID, wired.Item)
			i, ok := eventlog.Follow[*api.Instance](r, use.Holder.Tenant, use.Holder.Name)
			if still && ok && uid(i) == use.Holder.UID && namesGroup(i, nameOf(g)) && !s.hasRules(wired.Holder.Name, g) {
				return true
			}
		}
	}
	return false
}

func (s *networking) hasRules(host string, g *api.SecurityGroup) bool {
	return s.inForceOn(host).groups[uid(g)] >= g.Metadata.Generation
}

// namesGroup goes by the attachments that are in force, while a change to them is deferred.
func namesGroup(i *api.Instance, group string) bool {
	if i.Status.AttachmentsDeferred != 0 {
		return slices.ContainsFunc(i.Status.NetworkAttachments, func(a api.AttachmentStatus) bool { return slices.Contains(a.SecurityGroups, group) })
	}
	return slices.ContainsFunc(i.Spec.NetworkAttachments, func(a api.NetworkAttachment) bool {
		return slices.Contains(a.SecurityGroups, group)
	})
}
