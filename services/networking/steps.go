package networking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/calls"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// obstacle is why a resource cannot go on, in words for its owner.
type obstacle struct {
	reason, message string
	// final is true if only a user's change can remove it.
	final bool
	// cause is a manager's own error, which tenants never see.
	cause error
}

func (o *obstacle) Error() string { return o.message }

func waiting(reason, format string, args ...any) error {
	return &obstacle{reason: reason, message: fmt.Sprintf(format, args...)}
}

func refused(reason, format string, args ...any) error {
	return &obstacle{reason: reason, message: fmt.Sprintf(format, args...), final: true}
}

const reasonManagerError = "ManagerError"

// managerFailed wraps the error of a call, which may be nil.
func managerFailed(err error, what string) error {
	message := "the network manager could not " + what + "; this is retried, and the operator's log has the cause"
	switch failure, ofJob := errors.AsType[*jobs.Failure](err); {
	case err == nil:
		return nil
	case errors.Is(err, jobs.ErrSuperseded):
		return errNotYet // The change that superseded it wakes the resource.
	case ofJob:
		return &obstacle{reason: string(failure.Reason), message: "cannot " + what + ": " + failure.Summary() + "; this is retried", cause: err}
	case errors.Is(err, fabric.ErrRangeReserved):
		message = "the range overlaps one that the network manager keeps for itself; delete the subnet, and make it with another spec.ipv4CIDR"
	}
	return &obstacle{reason: reasonManagerError, message: message, cause: err}
}

// ensure makes o's call, unless its last one sent the same and succeeded. Sweeps repeat it.
func (s *networking) ensure(ctx context.Context, o api.Object, what string, stage calls.Stage, want any, do func(context.Context) error) error {
	return managerFailed(s.calls.Ensure(ctx, calls.Call{For: resource.KeyOf(o), Stage: stage, Want: want, Do: do}), what)
}

// undo makes a removal, having made sure that no sweep builds the thing again.
func (s *networking) undo(ctx context.Context, o api.Object, what string, do func(context.Context) error) error {
	s.calls.Forget(resource.KeyOf(o))
	return managerFailed(s.calls.Once(ctx, do), what)
}

// errNotYet is a wait that is too short to be worth an event.
var errNotYet = errors.New("not yet")

func resultOf(err error) reconcile.Result {
	var o *obstacle
	switch {
	case err == nil:
		return reconcile.Next()
	case errors.Is(err, errNotYet):
		return reconcile.Pause()
	case errors.Is(err, claims.ErrClosed):
		// The view has the deletion now, so the next round says what it was.
		return reconcile.Again()
	case !errors.As(err, &o):
		return reconcile.Error(err)
	case o.cause != nil:
		return reconcile.Retry(o.cause, o.reason, "%s", o.message)
	case o.final:
		return reconcile.Stalled(o.reason, "%s", o.message)
	}
	return reconcile.Waiting(o.reason, "%s", o.message)
}

// plain makes a step of a function whose error says how it ended.
func plain[T api.Object](run func(context.Context, T) error) func(context.Context, T) reconcile.Result {
	return func(ctx context.Context, o T) reconcile.Result { return resultOf(run(ctx, o)) }
}

func held[T api.Object](o T) bool { return resource.Held(o, service.Networking) }

func hold[T api.Object](_ context.Context, o T) reconcile.Result {
	resource.Hold(o, service.Networking)
	return reconcile.Again()
}

// lifeCycle is the shape that all network kinds share.
type lifeCycle[T api.Object] struct {
	// parent is the kind that the resource stands on. claim takes the claim on
	// that, unless it has one, and claimMore any other that it needs.
	parent           string
	claim, claimMore func(context.Context, T) error
	// build puts it on the fabric, and ready describes the result.
	build func(context.Context, T) error
	ready func(context.Context, T) reconcile.Result
	// remove undoes build, and copes with its never having run. It runs only with the parent claimed.
	remove func(context.Context, T) error
}

func (c lifeCycle[T]) plan(s *networking, o T) []reconcile.Step[T] {
	absent := func(f func(context.Context, T) error) func(T) bool { return func(T) bool { return f == nil } }
	unused := func(o T) bool { return c.build == nil || !s.book.InUse(uid(o)) }
	switch {
	case !resource.Deleting(o):
		return []reconcile.Step[T]{
			{Name: "hold", Done: held[T], Run: hold[T]},
			{Name: "claim", Done: absent(c.claim), Run: plain(func(ctx context.Context, o T) error { return c.claimAll(ctx, s, o) })},
			{Name: "build", Done: absent(c.build), Run: plain(c.build)},
			{Name: "report", Condition: api.ConditionReady, Run: c.ready},
		}
	case held(o):
		return []reconcile.Step[T]{
			{Name: "keep up for its users", Done: unused, Run: plain(c.build), Aside: true},
			{Name: "wait for its users", Run: plain(func(ctx context.Context, o T) error { return s.awaitUnused(ctx, o) })},
			{Name: "remove", Done: func(o T) bool { return c.remove == nil || !s.claimed(o, c.parent) }, Run: plain(c.remove)},
			{Name: "let go", Run: plain(func(ctx context.Context, o T) error { return s.letGo(ctx, o) })},
		}
	}
	return nil
}

func (c lifeCycle[T]) claimAll(ctx context.Context, s *networking, o T) error {
	err := s.book.Settle(ctx)
	if err == nil && !s.claimed(o, c.parent) {
		err = c.claim(ctx, o)
	}
	if err == nil && c.claimMore != nil {
		err = c.claimMore(ctx, o)
	}
	return err
}

// awaitUnused gives nil once nothing has a claim on o. It follows only the
// users that it names, and picks them by uid, which says nothing of the order in
// which they go. So thousands can leave without an event for each.
func (s *networking) awaitUnused(ctx context.Context, o api.Object) error {
	const named = 3
	claimed := func() []claims.Claim { return append(s.book.On(uid(o)), s.book.On(ipv6Of(o).UID)...) }
	users := claimed()
	if len(users) == 0 {
		// Instances go by the thousand, and only this service's hosts and attachments claim them.
		catchUp := s.Log.Sync
		if _, ok := o.(*api.Instance); ok {
			catchUp = s.book.Settle
		}
		if err := catchUp(ctx); err != nil {
			return err
		}
		if users = claimed(); len(users) == 0 {
			return nil
		}
	}
	slices.SortFunc(users, func(a, b claims.Claim) int {
		return cmp.Or(cmp.Compare(a.Holder.UID, b.Holder.UID), cmp.Compare(a.Item, b.Item))
	})
	users = slices.CompactFunc(users, func(a, b claims.Claim) bool { return a.Holder == b.Holder })
	var names []string
	for _, c := range users[:min(named, len(users))] {
		if now, _ := s.book.Follow(s.reader(o), c.Of.UID, c.Item); now != c {
			s.wake(resource.KeyOf(o))
		}
		names = append(names, s.describeUser(o, c.Holder))
	}
	if slices.Sort(names); len(users) > named {
		names = append(names, "others")
	}
	return waiting("InUse", "the deletion waits because it is in use by %s", strings.Join(names, ", "))
}

func (s *networking) describeUser(o api.Object, user claims.Party) string {
	text := describe(user)
	if tenant(o) == api.Fleet && user.Tenant != api.Fleet {
		text += " of tenant " + user.Tenant
	}
	s.reader(o).Await(user.Key())
	if user.Kind == kindInstance && s.gone(user) {
		text += " (deleted, but not yet confirmed off the network)"
	}
	return text
}

func describe(p claims.Party) string { return fmt.Sprintf("%s %q", p.Kind, p.Name) }

func (s *networking) letGo(ctx context.Context, o api.Object) error {
	if err := s.book.Release(ctx, s.book.HeldBy(uid(o))...); err != nil {
		return err
	}
	resource.LetGo(o, service.Networking)
	return nil
}

// use claims something that many can share.
func (s *networking) use(ctx context.Context, user, used api.Object) error {
	return s.book.Take(ctx, s.reader(user), claims.Use(claims.PartyOf(user), claims.PartyOf(used)))
}

// takeAlone claims for who an item that only one can have. taken opens the
// message that names whoever has it.
func (s *networking) takeAlone(ctx context.Context, who api.Object, c claims.Claim, reason, taken string, uses ...claims.Party) error {
	err := s.book.Take(ctx, s.reader(who), c, uses...)
	if other := (*claims.TakenError)(nil); errors.As(err, &other) {
		return waiting(reason, "%s %s", taken, describe(other.By))
	}
	return err
}

// claimed reports whether o has a claim on something of that kind.
func (s *networking) claimed(o api.Object, kind string) bool {
	_, ok := s.book.Find(uid(o), kind, 0)
	return ok
}

func setCondition(o api.Object, conditionType string, holds bool, reason, message string) {
	c := api.Condition{Type: conditionType, Status: api.False, Reason: reason, Message: message}
	if holds {
		c.Status = api.True
	}
	resource.SetCondition(o, c)
}
