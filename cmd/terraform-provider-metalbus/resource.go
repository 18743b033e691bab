package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// managed is one kind as a Terraform resource.
type managed struct {
	provider *metalbus
	kind     api.Kind
	fields   *field
}

// lastRead is the key under which Terraform keeps for us the resource as it was last read.
const lastRead = "read"

// private is where it keeps that.
type private interface {
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func newManaged(provider *metalbus, kind api.Kind) *managed {
	root := load("kinds/" + kind.Token() + ".json")
	whole := root.resolve(root)
	metadata := whole.Properties["metadata"].Properties
	return &managed{provider: provider, kind: kind, fields: &field{
		Type: "object", Description: whole.Description, Required: []string{"name"},
		Properties: map[string]*field{
			"id": metadata["uid"], "name": metadata["name"], "labels": metadata["labels"],
			"spec": whole.Properties["spec"].withoutActs(), "status": whole.Properties["status"],
		},
	}}
}

func (m *managed) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + snake(m.kind.Name)
}

func (m *managed) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	all := m.fields.attributes()
	status := m.fields.Properties["status"].attrType().(types.ObjectType)
	all["id"] = schema.StringAttribute{Computed: true, Description: "The uid, which no other resource ever has."}
	all["status"] = schema.ObjectAttribute{Computed: true, AttributeTypes: status.AttrTypes, Description: "What Metalbus knows of the resource."}
	resp.Schema = schema.Schema{Description: m.fields.Description, Attributes: all}
}

func (m *managed) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m.apply(ctx, as[object](m.fields.read(req.Plan.Raw)), applied{&resp.State, resp.Private, &resp.Diagnostics})
}

func (m *managed) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	m.apply(ctx, as[object](m.fields.read(req.Plan.Raw)), applied{&resp.State, resp.Private, &resp.Diagnostics})
}

// applied is where the result of a call goes.
type applied struct {
	state       *tfsdk.State
	private     private
	diagnostics *diag.Diagnostics
}

// apply stores the planned resource, and waits until it is ready.
func (m *managed) apply(ctx context.Context, plan object, to applied) {
	ctx, cancel := context.WithTimeout(ctx, m.provider.timeout)
	defer cancel()
	c, outcome, err := m.send(ctx, plan)
	if failed(to.diagnostics, "Metalbus has not taken the change", err) {
		return
	}
	for _, warning := range outcome.Warnings {
		to.diagnostics.AddWarning("Metalbus warns", warning.Error())
	}
	// It exists from here on, whatever becomes of the wait.
	plan["id"], plan["status"] = outcome.UID, nil
	to.state.Raw = m.fields.write(ctx, plan)
	if now, err := m.find(ctx, plan); now != nil && err == nil {
		m.record(ctx, plan, *now, to)
	}
	last, err := c.Wait(ctx, client.GoalOf(outcome))
	if last != nil {
		plan["status"] = as[object](plain(last))["status"]
		to.state.Raw = m.fields.write(ctx, plan)
	}
	failed(to.diagnostics, "It is stored, but has not become ready", withCause(err, last))
}

// send creates the resource, or changes the very one that the plan was checked against.
func (m *managed) send(ctx context.Context, plan object) (c *client.Client, outcome events.Outcome, err error) {
	if c, err = m.provider.clientFor(m.kind); err != nil {
		return c, outcome, err
	}
	name, source := as[string](plan["name"]), client.WithSource("/terraform")
	if err := m.awaitName(ctx, c, name); err != nil {
		return c, outcome, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if as[string](plan["id"]) == "" {
		outcome, err = c.ApplyJSON(ctx, m.kind, name, m.request(plan, nil), source, client.CreateOnly())
		return c, outcome, err
	}
	now, err := m.find(ctx, plan)
	if err == nil && now == nil {
		err = errors.New("it has been deleted since the plan was made: plan again")
	}
	if err == nil {
		err = refuseShrinking(now.Object, plan)
	}
	if err == nil {
		outcome, err = c.ApplyJSON(ctx, m.kind, name, m.request(plan, now.Object), source)
	}
	return c, outcome, err
}

// awaitName waits while the name is that of a resource that is being deleted.
func (m *managed) awaitName(ctx context.Context, c *client.Client, name string) error {
	found, err := c.Get(ctx, m.kind, name)
	if client.HasCode(err, events.CodeNotFound) {
		return nil
	} else if err != nil || found.Object.Head().Metadata.Deletion == nil {
		return err
	}
	last, err := c.Wait(ctx, client.Goal{Kind: m.kind, Name: name, UID: found.Object.Head().Metadata.UID, Deleted: true})
	return withCause(err, last)
}

// request is for the stored resource as it is, or for a new one if that is nil.
func (m *managed) request(plan object, stored api.Object) json.RawMessage {
	spec, metadata := object{}, object{"labels": plan["labels"]}
	// An update that left the expiry out would keep it, where the plan shows none.
	if m.fields.Properties["spec"].Properties["expiresAt"] != nil {
		spec["expiresAt"] = nil
	}
	maps.Copy(spec, as[object](plain(plan["spec"])))
	restoreDigests(spec)
	if stored != nil {
		metadata["uid"], metadata["generation"] = stored.Head().Metadata.UID, stored.Head().Metadata.Generation
	}
	text, _ := json.Marshal(object{"metadata": metadata, "spec": spec}) // it holds only JSON's values
	return text
}

// find gives nil if the resource is gone or going, or if its name has passed to another.
func (m *managed) find(ctx context.Context, state object) (*client.Resource, error) {
	c, err := m.provider.clientFor(m.kind)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	found, err := c.Get(ctx, m.kind, as[string](state["name"]))
	if client.HasCode(err, events.CodeNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	meta, uid := found.Object.Head().Metadata, as[string](state["id"])
	if meta.Deletion != nil || meta.Tenant != c.Tenant() || uid != "" && uid != meta.UID {
		return nil, nil
	}
	return &found, nil
}

// record makes the state, of what is declared in it and of the resource as it is.
func (m *managed) record(ctx context.Context, state object, now client.Resource, to applied) {
	state["id"], state["status"] = now.Object.Head().Metadata.UID, as[object](plain(now.JSON))["status"]
	to.state.Raw = m.fields.write(ctx, state)
	text, _ := json.Marshal(declared(now)) // it holds only JSON's values
	to.diagnostics.Append(to.private.SetKey(ctx, lastRead, text)...)
}

func (m *managed) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	state := as[object](m.fields.read(req.State.Raw))
	now, err := m.find(ctx, state)
	if failed(&resp.Diagnostics, "Cannot read it", err) {
		return
	}
	if now == nil {
		resp.State.RemoveResource(ctx)
		return
	}
	// A reservation has an owner only so that it ends with its tenant.
	if owner := now.Object.Head().Metadata.Owner; owner != nil && m.kind != api.KindOf(&api.Reservation{}) {
		resp.Diagnostics.AddError("It is not Terraform's to manage", fmt.Sprintf("Metalbus made it for the %s %s.", owner.Kind, owner.Name))
		return
	}
	before, _ := req.Private.GetKey(ctx, lastRead) // there is none at an import
	m.record(ctx, as[object](refreshed(state, plain(json.RawMessage(before)), declared(*now))), *now, applied{&resp.State, resp.Private, &resp.Diagnostics})
}

func (m *managed) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	c, err := m.provider.clientFor(m.kind)
	if failed(&resp.Diagnostics, "Cannot delete it", err) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, m.provider.timeout)
	defer cancel()
	state := as[object](m.fields.read(req.State.Raw))
	only := events.DeletionRequest{Metadata: events.Preconditions{UID: as[string](state["id"])}}
	outcome, err := c.Delete(ctx, m.kind, as[string](state["name"]), only, client.WithSource("/terraform"))
	if client.HasCode(err, events.CodeNotFound) || failed(&resp.Diagnostics, "Metalbus has not taken the deletion", err) {
		return
	}
	if m.waitsForUsers() {
		ctx, cancel = context.WithTimeout(ctx, usersTimeout)
		defer cancel()
	}
	last, err := c.Wait(ctx, client.GoalOf(outcome))
	if m.waitsForUsers() && errors.Is(err, context.DeadlineExceeded) && last != nil {
		resp.Diagnostics.AddWarning("Metalbus will finish this deletion by itself", fmt.Sprintf("The %s %s was still there when Terraform went on: %s.",
			m.kind.Name, state["name"], last.Common().Condition(api.ConditionReady).Message))
		return
	}
	failed(&resp.Diagnostics, "Its deletion has begun, but has not ended", withCause(err, last))
}

// usersTimeout bounds the wait for a deletion that may itself be waiting for Terraform.
const usersTimeout = 10 * time.Second

// waitsForUsers is true of what an update can take an instance or a pool off. Terraform
// makes that update only after the deletion, which cannot end before it.
func (m *managed) waitsForUsers() bool {
	switch m.kind.New().(type) {
	case *api.SecurityGroup, *api.Subnet, *api.VirtualNetwork, *api.Secret:
		return true
	}
	return false
}

// ImportState takes the resource's name.
func (m *managed) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resp.State.Raw = m.fields.write(ctx, object{"name": req.ID})
}

// withCause adds to a timeout what the resource was waiting for.
func withCause(err error, last api.Object) error {
	if errors.Is(err, context.DeadlineExceeded) && last != nil {
		ready := last.Common().Condition(api.ConditionReady)
		return fmt.Errorf("after the provider's timeout it is %s: %s (%s)", last.Common().Phase, ready.Message, ready.Reason)
	}
	return err
}

func failed(to *diag.Diagnostics, summary string, err error) bool {
	if err != nil {
		to.AddError(summary, err.Error())
	}
	return err != nil
}
