package site

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// Patience bounds a wait. It is no speed target.
const Patience = 3 * time.Minute

// Image is never fetched by the simulated rack, and is on loopback for real Ironic.
var Image = api.Image{URL: "http://127.0.0.1:9/debian.qcow2", Checksum: "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"}

// User is a client that fails the test on any error.
type User struct {
	Client *client.Client
	t      *testing.T
}

// Login connects until the test ends.
func Login(t *testing.T, as client.Context) *User {
	t.Helper()
	c, err := client.Connect(as, nats.Timeout(Patience))
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return &User{Client: c, t: t}
}

// For acts for a tenant, as the operator.
func (u *User) For(tenant string) *User { return &User{Client: u.Client.For(tenant), t: u.t} }

// Ctx bounds one call.
func (u *User) Ctx() context.Context {
	ctx, cancel := context.WithTimeout(u.t.Context(), Patience)
	u.t.Cleanup(cancel)
	return ctx
}

// Named names a resource.
func Named[T api.Object](name string, o T) T {
	o.Head().Metadata.Name = name
	return o
}

// Instance returns the least that makes an instance, with the changes applied.
func Instance(name string, changes ...func(*api.InstanceSpec)) *api.Instance {
	i := Named(name, &api.Instance{Spec: api.InstanceSpec{HostType: "small", Image: new(Image)}})
	for _, change := range changes {
		change(&i.Spec)
	}
	return i
}

// Apply requests each resource, and returns the last outcome.
func (u *User) Apply(objects ...api.Object) (outcome events.Outcome) {
	u.t.Helper()
	for _, o := range objects {
		var err error
		outcome, err = u.Client.Apply(u.Ctx(), o)
		require.NoError(u.t, err)
	}
	return outcome
}

// Up applies an instance and returns it once it is ready or stopped.
func (u *User) Up(i *api.Instance) *api.Instance {
	u.t.Helper()
	return u.Reach(u.Apply(i)).(*api.Instance)
}

// Reach waits for what an accepted request asked for.
func (u *User) Reach(outcome events.Outcome) api.Object {
	u.t.Helper()
	o, err := u.Client.Wait(u.Ctx(), client.GoalOf(outcome))
	require.NoError(u.t, err, "it is %s", text(o))
	return o
}

// Delete requests a deletion.
func (u *User) Delete(o api.Object) events.Outcome {
	u.t.Helper()
	outcome, err := u.Client.Delete(u.Ctx(), api.KindOf(o), o.Head().Metadata.Name, events.DeletionRequest{})
	require.NoError(u.t, err)
	return outcome
}

// Down deletes a resource and waits for its end.
func (u *User) Down(o api.Object) {
	u.t.Helper()
	u.Reach(u.Delete(o))
}

// History returns a resource's events.
func (u *User) History(o api.Object) (history []events.Event) {
	u.t.Helper()
	for event, err := range u.Client.Replay(u.Ctx(), client.Filter{Kind: api.KindOf(o), Name: o.Head().Metadata.Name}) {
		require.NoError(u.t, err)
		history = append(history, event)
	}
	return history
}

// Milestones returns what has happened to a resource, without mere progress.
func (u *User) Milestones(o api.Object) (whats []events.What) {
	u.t.Helper()
	for _, event := range u.History(o) {
		whats = append(whats, event.What())
	}
	return slices.DeleteFunc(whats, func(what events.What) bool { return what == events.Progressed })
}

// Get reads a resource.
func Get[T api.Object](u *User, name string) (o T) {
	u.t.Helper()
	found, err := u.Client.Get(u.Ctx(), api.KindOf(o), name)
	require.NoError(u.t, err)
	return found.Object.(T)
}

// Await returns the resource once it exists and satisfies holds.
func Await[T api.Object](u *User, name string, holds func(T) bool) T {
	u.t.Helper()
	return AwaitAll(u, func(all map[string]T) bool { o, ok := all[name]; return ok && holds(o) })[name]
}

// AwaitAll returns the user's resources of one kind, by name, once they
// satisfy holds together.
func AwaitAll[T api.Object](u *User, holds func(map[string]T) bool) map[string]T {
	u.t.Helper()
	var none T
	ctx, all := u.Ctx(), map[string]T{}
	items, cursor, err := u.Client.List(ctx, api.KindOf(none), client.ListOptions{})
	require.NoError(u.t, err)
	for _, item := range items {
		all[item.Object.Head().Metadata.Name] = item.Object.(T)
	}
	if holds(all) {
		return all
	}
	for event, err := range u.Client.Watch(ctx, client.Filter{Kind: api.KindOf(none), Cursor: cursor}) {
		if err != nil {
			require.FailNow(u.t, "waited in vain", "%v; there are: %s", err, text(all))
		}
		o, err := event.Object()
		require.NoError(u.t, err)
		meta := o.Head().Metadata
		if have, ok := all[meta.Name]; ok && have.Head().Metadata.UID == meta.UID && have.Head().Metadata.Revision >= meta.Revision {
			continue
		}
		if all[meta.Name] = o.(T); o.Common().Phase == api.PhaseDeleted {
			delete(all, meta.Name)
		}
		if holds(all) {
			break
		}
	}
	return all
}

// In holds for a resource in that phase.
func In[T api.Object](phase api.Phase) func(T) bool {
	return func(o T) bool { return o.Common().Phase == phase }
}

// Says holds for a resource whose condition has that reason.
func Says[T api.Object](conditionType, reason string) func(T) bool {
	return func(o T) bool { return o.Common().Condition(conditionType).Reason == reason }
}

// Count counts the resources that satisfy holds.
func Count[T api.Object](all map[string]T, holds func(T) bool) (n int) {
	for _, o := range all {
		if holds(o) {
			n++
		}
	}
	return n
}

func text(v any) string {
	encoded, err := json.Marshal(v)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%.6000s", encoded)
}
