package histories

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// request asks for object, or for the deletion of what has its name.
type request struct {
	key           resource.Key
	object        api.Object
	delete, force bool
	only          events.Preconditions
}

// answer is what the model knows of an outcome.
type answer struct {
	result     events.Result
	generation int64
	refusal    events.Code
}

func (a answer) String() string {
	if a.refusal != "" {
		return "refused: " + string(a.refusal)
	}
	return fmt.Sprintf("%s, generation %d", a.result, a.generation)
}

func answerOf(o events.Outcome) answer {
	a := answer{result: o.Result, generation: o.Generation}
	if len(o.Errors) > 0 {
		a.refusal = o.Errors[0].Code
	}
	return a
}

// wish is a resource as the accepted requests have left it. Its object has only a spec.
type wish struct {
	object     api.Object
	uid        string
	generation int64
	// deleting may be gone already: only a later outcome, or a rest, tells.
	deleting bool
}

// decide is the design's rules for one request. stored is nil for a free name.
func decide(stored *wish, r request) (answer, *wish) {
	refuse := func(code events.Code) (answer, *wish) { return answer{refusal: code}, stored }
	was := *cmp.Or(stored, &wish{})
	if r.only.UID != "" && r.only.UID != was.uid || r.only.Generation != 0 && r.only.Generation != was.generation {
		return refuse(events.CodeConflict)
	}
	next, result := was, events.ResultUpdated
	switch {
	case r.delete && stored == nil:
		return refuse(events.CodeNotFound)
	case r.delete && protected(was.object):
		return refuse(events.CodeForbidden)
	case r.delete && was.deleting:
		return answer{result: events.ResultDeleting, generation: was.generation}, stored
	case r.delete:
		next.deleting, result = true, events.ResultDeleting
	case was.deleting:
		return refuse(events.CodeConflict)
	case stored == nil:
		next.object, result = r.object, events.ResultCreated
	default:
		var refusal events.Code
		if next.object, refusal = update(was.object, r.object); refusal != "" {
			return refuse(refusal)
		}
		if summary(next.object) == summary(was.object) {
			return answer{result: events.ResultUnchanged, generation: was.generation}, stored
		}
	}
	next.generation++
	return answer{result: result, generation: next.generation}, &next
}

func protected(o api.Object) bool {
	i, ok := o.(*api.Instance)
	return ok && resource.IsSet(i.Spec.DeletionProtection)
}

// update replaces a spec, but for what an omission keeps and what only rises.
func update(stored, asked api.Object) (api.Object, events.Code) {
	switch asked := asked.(type) {
	case *api.Instance:
		was, next := stored.(*api.Instance).Spec, asked.Spec
		next.RunStrategy = cmp.Or(next.RunStrategy, was.RunStrategy)
		next.DeletionProtection = cmp.Or(next.DeletionProtection, was.DeletionProtection)
		next.RestartTrigger = max(next.RestartTrigger, was.RestartTrigger)
		next.ReinstallTrigger = max(next.ReinstallTrigger, was.ReinstallTrigger)
		switch {
		case next.NetworkAttachments == nil && layoutOf(next) != layoutOf(was):
			return nil, events.CodeRequired
		case next.HostType != was.HostType:
			return nil, events.CodeImmutable
		case next.ReinstallTrigger > was.ReinstallTrigger && resource.IsSet(next.DeletionProtection):
			return nil, events.CodeForbidden
		}
		return &api.Instance{Spec: next}, ""
	case *api.InstancePool:
		next := asked.Spec
		next.Rollout.Trigger = max(next.Rollout.Trigger, stored.(*api.InstancePool).Spec.Rollout.Trigger)
		return &api.InstancePool{Spec: next}, ""
	case *api.Host:
		was, next := stored.(*api.Host).Spec, asked.Spec
		return &api.Host{Spec: api.HostSpec{Cordoned: cmp.Or(next.Cordoned, was.Cordoned), RecoverTrigger: max(next.RecoverTrigger, was.RecoverTrigger)}}, ""
	}
	return asked, ""
}

// summary is all of a spec that a history varies, with or without defaults.
func summary(o api.Object) string {
	switch o := o.(type) {
	case *api.Instance:
		s := o.Spec
		return fmt.Sprintf("%s, restart %d, reinstall %d of %s, protected %t, replaceable %t, external %t, user data %t, on %s",
			cmp.Or(s.RunStrategy, api.RunAlways), s.RestartTrigger, s.ReinstallTrigger, s.Image.URL, protected(o), s.AllowReplace, s.AutoExternalIP,
			s.UserData+s.UserDataDigest != "", layoutOf(s))
	case *api.InstancePool:
		return fmt.Sprint(o.Spec.HostSets, clusterSummary(o.Spec))
	case *api.Reservation:
		return fmt.Sprint(o.Spec.Count, o.Spec.HostSelector)
	case *api.Host:
		return fmt.Sprintf("cordoned %t, recover %d", resource.IsSet(o.Spec.Cordoned), o.Spec.RecoverTrigger)
	case *api.HealthPolicy:
		return fmt.Sprintf("%s, %d tries, at most %d unhealthy", o.Spec.Strategy, o.Spec.RetryLimit, o.Spec.MaxUnhealthy.Value)
	}
	return ""
}

func layoutOf(spec api.InstanceSpec) (text string) {
	if spec.NetworkAttachments == nil {
		spec.NetworkAttachments = layouts[0]
	}
	for _, a := range spec.NetworkAttachments {
		text += fmt.Sprintf("[%s %s tagged %t]", a.Subnet, resource.NamedLink(a).Name, a.Tagged)
	}
	return text
}

// tooEarly is true of a change of attachments that was refused since the instance has a
// host and no address. The model knows neither.
func tooEarly(stored *wish, outcome events.Outcome) bool {
	return stored != nil && len(outcome.Errors) > 0 && outcome.Errors[0].Code == events.CodeInvalid && strings.HasSuffix(outcome.Errors[0].Field, "].subnet")
}

func onBack(i *api.Instance) bool {
	return slices.ContainsFunc(i.Spec.NetworkAttachments, func(a api.NetworkAttachment) bool { return a.Subnet == back })
}

// model is what a history has asked for and has done to the hardware.
type model struct {
	wishes map[resource.Key]*wish
	// asked has, for every instance's uid, what it may have cost the hardware.
	asked map[string]*work
	// troubled marks the hosts that ever had a fault, and forced that a deletion was.
	troubled map[string]bool
	forced   bool
	// unbootable marks those whose systems could not start for a time.
	unbootable map[string]bool
	// limited marks the tenants that have a quota of hosts.
	limited map[string]bool
}

// work is what was asked of one instance.
type work struct {
	deploys, boots int
	// reinstallAfter and restartAfter are where the journal stood at the last request for one.
	reinstallAfter, restartAfter int
	// revoked is true if the last reinstall had a mistyped image, or protection was set after it.
	revoked bool
}

// live returns a resource that exists and is not being deleted, or nil.
func (m *model) live(key resource.Key) *wish {
	if w := m.wishes[key]; w != nil && !w.deleting {
		return w
	}
	return nil
}

// follow takes in an outcome, or says why it cannot be. journal is how many
// actions the rack had recorded before the request.
func (m *model) follow(r request, outcome events.Outcome, journal int) error {
	stored, got := m.wishes[r.key], answerOf(outcome)
	if m.overQuota(r, got) || tooEarly(stored, outcome) {
		return nil
	}
	want, next := decide(stored, r)
	if got != want && stored != nil && stored.deleting {
		stored = nil
		want, next = decide(nil, r)
	}
	if got != want {
		return fmt.Errorf("%s: the outcome is %q %v, and the model's is %q", r.key, got, outcome.Errors, want)
	}
	if m.wishes[r.key] = next; next == nil {
		delete(m.wishes, r.key)
	}
	if got.refusal != "" {
		return nil
	}
	if stored == nil {
		if m.asked[outcome.UID] != nil {
			return fmt.Errorf("%s: the uid %s is used again", r.key, outcome.UID)
		}
		next.uid, m.asked[outcome.UID] = outcome.UID, &work{deploys: 1, boots: 1}
	}
	if outcome.UID != next.uid {
		return fmt.Errorf("%s: the outcome has the uid %s, and the model %s", r.key, outcome.UID, next.uid)
	}
	m.forced = m.forced || r.force
	if now, ok := next.object.(*api.Instance); ok && stored != nil {
		m.asked[next.uid].add(stored.object.(*api.Instance).Spec, now.Spec, journal)
	}
	return nil
}

func (w *work) add(was, now api.InstanceSpec, journal int) {
	reinstall := now.ReinstallTrigger > was.ReinstallTrigger
	if reinstall {
		w.deploys, w.boots, w.reinstallAfter, w.revoked = w.deploys+1, w.boots+1, journal, now.Image.URL == mistyped
	}
	w.revoked = w.revoked || w.deploys > 1 && resource.IsSet(now.DeletionProtection)
	if now.RestartTrigger > was.RestartTrigger {
		w.boots, w.restartAfter = w.boots+1, journal
	}
	// A halt that is taken back at once may never have stopped the host.
	if was.RunStrategy == api.RunHalted && now.RunStrategy == api.RunAlways {
		w.boots++
	}
}
