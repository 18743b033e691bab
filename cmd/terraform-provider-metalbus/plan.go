package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// ModifyPlan asks Metalbus, by a dry run, what the change would come to. What cannot
// change in place is a replacement, and that is all that would erase a disk.
func (m *managed) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	state, plan := as[object](m.fields.read(req.State.Raw)), as[object](m.fields.read(req.Config.Raw))
	if plan == nil {
		failed(&resp.Diagnostics, "It cannot be destroyed", m.refuseProtected(ctx, state))
		return
	}
	plan["id"], plan["status"] = unknown{}, unknown{}
	if state != nil {
		var err error
		plan, err = m.planChange(ctx, state, plan, resp)
		failed(&resp.Diagnostics, "Metalbus would refuse this change", err)
	}
	if at := as[object](plan["spec"])["expiresAt"]; m.hasDisks() && at != nil && at != as[object](state["spec"])["expiresAt"] {
		if at == (unknown{}) {
			at = "expires_at, which is not known yet,"
		}
		resp.Diagnostics.AddWarning("It will expire", fmt.Sprintf("At %s Metalbus ends it, and erases any disks that it has.", at))
	}
	resp.Plan.Raw = m.fields.write(ctx, plan)
}

func (m *managed) planChange(ctx context.Context, state, plan object, resp *resource.ModifyPlanResponse) (object, error) {
	// What is not known yet is taken to stay. Should it not, Terraform refuses to go on.
	assumed := as[object](combine(plan, state, func(planned, was any) (any, bool) { return was, planned == unknown{} }))
	specKnown := reflect.DeepEqual(assumed["spec"], plan["spec"])
	if plan["name"] != state["name"] {
		resp.RequiresReplace.Append(path.Root("name"))
		var err error
		if assumed["name"] == plan["name"] && specKnown {
			_, err = m.dryRun(ctx, assumed, nil)
		}
		return plan, errors.Join(m.judge(err, resp), m.refuseProtected(ctx, state))
	}
	plan["id"] = state["id"]
	keepUndeclared(as[object](plan["spec"]), as[object](state["spec"]))
	keepUndeclared(as[object](assumed["spec"]), as[object](state["spec"]))
	if sameDeclaration(plan, state) {
		return state, nil
	}
	outcome, err := m.check(ctx, assumed)
	if err = m.judge(err, resp); len(resp.RequiresReplace) > 0 {
		err = errors.Join(err, m.refuseProtected(ctx, state))
	} else if errors.As(err, new(events.FieldError)) && !specKnown {
		// The fault may be the assumption's. Terraform asks again once all is known.
		resp.Diagnostics.AddWarning("Metalbus cannot check this change yet", "Without the values that are not known yet it says: "+err.Error())
		err = nil
	}
	if assumed["status"] = plan["status"]; outcome.Result == events.ResultUnchanged && reflect.DeepEqual(assumed, plan) {
		// It differs only by what Metalbus fills in, as after an import.
		if filled := as[object](combine(plan, state, func(planned, was any) (any, bool) { return was, planned == nil })); sameDeclaration(filled, state) {
			return state, nil
		}
	}
	return plan, err
}

func (m *managed) hasDisks() bool {
	return m.kind == api.KindOf(&api.Instance{}) || m.kind == api.KindOf(&api.InstancePool{})
}

func sameDeclaration(a, b object) bool {
	return reflect.DeepEqual(a["spec"], b["spec"]) && reflect.DeepEqual(a["labels"], b["labels"])
}

// keepUndeclared plans what Metalbus does with the fields that an update may leave out.
func keepUndeclared(spec, was object) {
	for _, name := range []string{"runStrategy", "deletionProtection"} {
		if spec != nil && spec[name] == nil && was[name] != nil {
			spec[name] = was[name]
		}
	}
	if member := as[object](spec["instance"]); member != nil {
		keepUndeclared(member, as[object](was["instance"]))
	}
}

func (m *managed) check(ctx context.Context, plan object) (outcome events.Outcome, err error) {
	now, err := m.find(ctx, plan)
	if err != nil || now == nil {
		return outcome, err
	}
	if err := refuseShrinking(now.Object, plan); err != nil {
		return outcome, err
	}
	return m.dryRun(ctx, plan, now.Object)
}

func (m *managed) dryRun(ctx context.Context, plan object, stored api.Object) (outcome events.Outcome, err error) {
	c, err := m.provider.clientFor(m.kind)
	if err != nil {
		return outcome, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return c.Check(ctx, m.kind, as[string](plan["name"]), m.request(plan, stored))
}

// judge sorts a dry run's faults. One that the same run may mend first, such as a missing
// image or a full quota, is only a warning. But no disk is given up for a request that is plainly wrong.
func (m *managed) judge(err error, resp *resource.ModifyPlanResponse) (refusal error) {
	rejected, isRejected := errors.AsType[*client.RejectedError](err)
	if !isRejected {
		return err
	}
	for _, fault := range rejected.Errors {
		switch {
		case fault.Code == events.CodeImmutable:
			parts := strings.FieldsFunc(fault.Field, func(r rune) bool { return r == '.' || r == '[' })
			at := path.Root("spec")
			if len(parts) > 1 && m.fields.Properties["spec"].Properties[parts[1]] != nil {
				at = at.AtName(snake(parts[1]))
			}
			resp.RequiresReplace.Append(at)
		case m.hasDisks() && fault.Code != events.CodeNotFound && fault.Code != events.CodeQuotaExceeded:
			refusal = errors.Join(refusal, fault)
		default:
			resp.Diagnostics.AddWarning("Metalbus would refuse this change now", fault.Error())
		}
	}
	return refusal
}

func (m *managed) refuseProtected(ctx context.Context, state object) error {
	if spec := as[object](state["spec"]); spec["deletionProtection"] == true || as[object](spec["instance"])["deletionProtection"] == true {
		return fmt.Errorf("%s has deletion_protection: set that to false, and apply it first", state["name"])
	}
	if m.kind != api.KindOf(&api.InstancePool{}) {
		return nil
	}
	// A pool's deletion would erase the other members, and then wait for this one.
	c, err := m.provider.clientFor(m.kind)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	instances, _, err := c.List(ctx, api.KindOf(&api.Instance{}), client.ListOptions{})
	for _, r := range instances {
		if meta := r.Object.Head().Metadata; meta.Owner != nil && meta.Owner.UID == state["id"] && as[object](declared(r)["spec"])["deletionProtection"] == true {
			return fmt.Errorf("its member %s has deletionProtection: set that to false with `metalbus edit instance %[1]s`", meta.Name)
		}
	}
	return err
}

// refuseShrinking guards the one loss of disks that would look like a change in place.
func refuseShrinking(stored api.Object, plan object) error {
	pool, isPool := stored.(*api.InstancePool)
	if !isPool {
		return nil
	}
	wanted := map[any]any{}
	for _, set := range as[[]any](as[object](plan["spec"])["hostSets"]) {
		wanted[as[object](set)["hostType"]] = as[object](set)["replicas"]
	}
	for _, set := range pool.Spec.HostSets {
		if replicas, _ := as[json.Number](wanted[set.HostType]).Int64(); replicas < int64(set.Replicas) {
			return fmt.Errorf("%d of the pool's %d members of the type %s would be erased, which a plan cannot show: "+
				"shrink it with `metalbus scale` first, or raise replicas", int64(set.Replicas)-replicas, set.Replicas, set.HostType)
		}
	}
	return nil
}
