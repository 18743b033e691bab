package provisioning

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func wantedPower(i *api.Instance) api.Power {
	if i.Spec.RunStrategy == api.RunHalted {
		return api.PowerOff
	}
	return api.PowerOn
}

func (p *provisioner) powerMatches(i *api.Instance) bool {
	want, seen := wantedPower(i), p.surveyor.power(i.Status.Host.ExternalID)
	return i.Status.Power == want && i.Status.IsTrue(api.ConditionPowerSynced) && (seen == "" || seen == want)
}

func (p *provisioner) setPower(ctx context.Context, i *api.Instance) reconcile.Result {
	want := wantedPower(i)
	if wait, err := p.power(ctx, i, want); err != nil {
		return wait
	}
	result := reconcile.Done("Powered"+string(want), "the host is %s", word(want))
	if i.Status.Power != want {
		if i.Status.Power = want; want == api.PowerOff {
			nextBoot(i)
		}
		return result.As(map[api.Power]events.What{api.PowerOn: events.PoweredOn, api.PowerOff: events.PoweredOff}[want])
	}
	return result
}

const reasonPowerFailed = "PowerFailed"

var errNotYet = errors.New("not confirmed yet")

// power asks the back end, whatever the log says. Unless the state is
// confirmed it returns why not, and how the step ends.
func (p *provisioner) power(ctx context.Context, i *api.Instance, want api.Power) (reconcile.Result, error) {
	return p.powerHost(ctx, i, i.Status.Host.ExternalID, resource.OwnerOf(i), want)
}

func (p *provisioner) powerHost(ctx context.Context, waiter api.Object, id string, stamp api.Owner, want api.Power) (reconcile.Result, error) {
	return p.switchPower(waiter, id, want, func() (bool, error) { return p.Hosts.SetPower(ctx, id, stamp, want) })
}

func (p *provisioner) switchPower(waiter api.Object, id string, want api.Power, call func() (bool, error)) (reconcile.Result, error) {
	done, err := p.act(waiter, id, "power "+word(want), call)
	if done {
		p.surveyor.confirmPower(id, want)
		return reconcile.Next(), nil
	}
	if lastingReason(err) != "" {
		return p.blocked(waiter, id, "power the host "+word(want), err), err
	}
	// A retry that is under way is still the same fault: back-off goes on.
	failing := slices.ContainsFunc(waiter.Common().Conditions, func(c api.Condition) bool { return c.Reason == reasonPowerFailed })
	if err != nil || failing {
		return reconcile.Retry(err, reasonPowerFailed, "cannot power the host %s: the attempt failed, and is repeated", word(want)), cmp.Or(err, errNotYet)
	}
	return reconcile.Waiting("Powering"+string(want), "the host is being powered %s", word(want)).Brief(), errNotYet
}

// powerOff confirms that the host is off. The end of a running system is an
// event of its own, after which the step runs again.
func (p *provisioner) powerOff(ctx context.Context, i *api.Instance) (wait reconcile.Result, off bool) {
	wait, err := p.power(ctx, i, api.PowerOff)
	if errors.Is(err, backend.ErrNotOurs) && leaving(i) {
		return leaveUnconfirmed(i), false
	}
	if err != nil {
		return wait, false
	}
	return recordOff(i)
}

func recordOff(i *api.Instance) (wait reconcile.Result, off bool) {
	wasOn := i.Status.Power == api.PowerOn
	if i.Status.Power != api.PowerOff {
		nextBoot(i)
	}
	i.Status.Power = api.PowerOff
	if !wasOn {
		return reconcile.Next(), true
	}
	resource.RemoveCondition(i, api.ConditionPowerSynced)
	return reconcile.Waiting("PoweredOff", "the host has been powered off").As(events.PoweredOff).After(0), false
}

// nextBoot is called when the host is seen to be off, so that no sign of life
// from before counts for the next start.
func nextBoot(i *api.Instance) {
	i.Status.Boot = &api.Boot{Serial: cmp.Or(i.Status.Boot, &api.Boot{}).Serial + 1, NotBefore: resource.Now()}
}

func noRestartAsked(i *api.Instance) bool {
	return i.Spec.RestartTrigger <= i.Status.RestartTrigger && !repairAsked(i, api.StrategyReboot)
}

// restart only powers off, and answers the request in the same event. The
// next step powers on, so a crash neither repeats nor loses the restart.
func (p *provisioner) restart(ctx context.Context, i *api.Instance) reconcile.Result {
	id := i.Status.Host.ExternalID
	holdOff := func() (bool, error) { return p.Hosts.HoldOff(ctx, id, resource.OwnerOf(i)) }
	if wait, err := p.switchPower(i, id, api.PowerOff, holdOff); err != nil {
		return wait
	}
	i.Status.RestartTrigger = max(i.Status.RestartTrigger, i.Spec.RestartTrigger)
	if repairAsked(i, api.StrategyReboot) {
		i.Status.RepairDone = i.Status.Remediation.Serial
	}
	result, _ := recordOff(i)
	return result
}

func word(power api.Power) string { return strings.ToLower(string(power)) }
