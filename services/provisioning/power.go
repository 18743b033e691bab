package provisioning

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func wantedPower(i *api.Instance) api.Power {
	if i.Spec.RunStrategy == api.RunHalted || resource.UnderMaintenance(i) {
		return api.PowerOff
	}
	return api.PowerOn
}

func (p *provisioner) powerMatches(i *api.Instance) bool {
	want, seen := wantedPower(i), p.surveyor.power(i.Status.Host.ExternalID)
	synced := i.Status.IsTrue(api.ConditionPowerSynced) && i.Status.PowerFault == "" && i.Status.ShutdownSince.IsZero()
	return synced && i.Status.Power == want && (seen == "" || seen == want)
}

func (p *provisioner) noPowerOnDue(i *api.Instance) bool {
	return wantedPower(i) == api.PowerOff || p.powerMatches(i) || p.watcher.noNews(i.Status.Host.ExternalID, i, powerAction(api.PowerOn))
}

// lookBeforePowerOn reads the host afresh, since the inventory may be behind. A
// host that is off may have been emptied too, and its next start is a new boot.
func (p *provisioner) lookBeforePowerOn(ctx context.Context, i *api.Instance) reconcile.Result {
	found, err := p.Hosts.Get(ctx, i.Status.Host.ExternalID)
	switch {
	case err != nil:
		return p.powerBlocked(i, i.Status.Host.ExternalID, "power the host on", err)
	case found.Altered != "":
		i.Status.PowerFault = api.PowerFaultHost
		return awaitHost(resource.ReasonAltered, tenantText[resource.ReasonAltered]).After(time.Duration(p.Config.Provisioning.InventoryInterval))
	case found.Power == api.PowerOff && i.Status.Power != api.PowerOff:
		result, _ := recordOff(i)
		return result
	case i.Status.Boot == nil && i.Status.Power == api.PowerOff:
		nextBoot(i)
	}
	return reconcile.Next()
}

func (p *provisioner) setPower(ctx context.Context, i *api.Instance) reconcile.Result {
	want, was := wantedPower(i), i.Status.Power
	if wait, err := p.power(ctx, i, want); err != nil {
		return wait
	}
	recordPower(i, want)
	result := reconcile.Done("PoweredOff", "the host is off").As(events.PoweredOff)
	if want == api.PowerOn {
		result = reconcile.Done("PoweredOn", "the host is on").As(events.PoweredOn)
	}
	if was == want {
		return result.As("")
	}
	return result
}

var errNotYet = errors.New("not confirmed yet")

// power asks the back end, whatever the log says. Unless the state is
// confirmed it returns why not, and how the step ends.
func (p *provisioner) power(ctx context.Context, i *api.Instance, want api.Power) (reconcile.Result, error) {
	if want == api.PowerOff && p.awaitsShutdown(i) {
		return p.shutDown(ctx, i)
	}
	return p.powerHost(ctx, i, i.Status.Host.ExternalID, resource.OwnerOf(i), want)
}

func (p *provisioner) powerHost(ctx context.Context, waiter api.Object, id string, stamp api.Owner, want api.Power) (reconcile.Result, error) {
	return p.switchPower(ctx, waiter, id, want, func() (bool, error) { return p.Hosts.SetPower(ctx, id, stamp, want) })
}

func powerAction(want api.Power) string { return "power " + word(want) }

func (p *provisioner) switchPower(ctx context.Context, waiter api.Object, id string, want api.Power, call func() (bool, error)) (reconcile.Result, error) {
	done, err := p.act(waiter, id, powerAction(want), call)
	if done {
		return p.powerConfirmed(ctx, waiter, id, want)
	}
	if err != nil && (!errors.Is(err, backend.ErrPower) || lastingReason(err) != "") {
		return p.powerBlocked(waiter, id, "power the host "+word(want), err), err
	}
	if err != nil {
		if err := p.noteError(ctx, waiter, p.hostOf(waiter), reasonPowerFailed, err); err != nil {
			return reconcile.Error(err), err
		}
	}
	// A retry that is under way is still the same fault: back-off goes on.
	if err != nil || !p.powerFailingSince(waiter).IsZero() {
		setPowerFault(waiter, api.PowerFaultHost)
		p.deploys.releaseUnused(waiter)
		return reconcile.Retry(err, reasonPowerFailed, "cannot power the host %s: the attempt failed, and is repeated", word(want)), cmp.Or(err, errNotYet)
	}
	setPowerFault(waiter, "")
	reason := "PoweringOff"
	if want == api.PowerOn {
		reason = "PoweringOn"
	}
	return reconcile.Waiting(reason, "the host is being powered %s", word(want)).Brief(), errNotYet
}

// powerBlocked is blocked for a call that was to switch the power.
func (p *provisioner) powerBlocked(waiter api.Object, id, doing string, err error) reconcile.Result {
	if lastingReason(err) != "" {
		setPowerFault(waiter, api.PowerFaultHost)
	} else if !errors.Is(err, backend.ErrBusy) {
		setPowerFault(waiter, api.PowerFaultBackend)
	}
	return p.blocked(waiter, id, doing, err)
}

func setPowerFault(waiter api.Object, fault api.PowerFault) {
	if i, isInstance := waiter.(*api.Instance); isInstance {
		i.Status.PowerFault = fault
	}
}

// powerFailingSince is when the host first failed to obey, or zero if it has obeyed since.
func (p *provisioner) powerFailingSince(waiter api.Object) time.Time {
	if h := p.hostOf(waiter); h != nil && lastErrorIs(h, reasonPowerFailed) {
		return h.Status.LastError.Since
	}
	return time.Time{}
}

func (p *provisioner) powerConfirmed(ctx context.Context, waiter api.Object, id string, power api.Power) (reconcile.Result, error) {
	p.surveyor.confirmPower(id, power)
	setPowerFault(waiter, "")
	if err := p.noteError(ctx, waiter, p.hostOf(waiter), reasonPowerFailed, nil); err != nil {
		return reconcile.Error(err), err
	}
	return reconcile.Next(), nil
}

// hostOf gives an instance's host, or a host itself.
func (p *provisioner) hostOf(waiter api.Object) *api.Host {
	if i, isInstance := waiter.(*api.Instance); isInstance {
		return p.ownHost(i)
	}
	return waiter.(*api.Host)
}

// powerOff confirms that the host is off. The end of a running system is an
// event of its own, after which the step runs again.
func (p *provisioner) powerOff(ctx context.Context, i *api.Instance) (wait reconcile.Result, off bool) {
	// A system that is to be reinstalled runs on while it waits for its slot.
	if reinstalling(i) && writesImage(i) && !leaving(i) && i.Status.Power != api.PowerOff && !p.deploys.take(i) {
		return p.deploys.queued(), false
	}
	wait, err := p.power(ctx, i, api.PowerOff)
	if isGone(err) && leaving(i) {
		return leaveUnconfirmed(i), false
	}
	if err != nil {
		return wait, false
	}
	return recordOff(i)
}

func recordOff(i *api.Instance) (wait reconcile.Result, off bool) {
	wasOn := i.Status.Power == api.PowerOn
	if recordPower(i, api.PowerOff); !wasOn {
		return reconcile.Next(), true
	}
	resource.RemoveCondition(i, api.ConditionPowerSynced)
	return reconcile.Waiting("PoweredOff", "the host has been powered off").As(events.PoweredOff).After(0), false
}

func recordPower(i *api.Instance, power api.Power) {
	status := &i.Status
	if power == api.PowerOff {
		if status.Power != api.PowerOff || !status.ShutdownSince.IsZero() {
			nextBoot(i)
		}
		status.ForceOffTrigger = max(status.ForceOffTrigger, i.Spec.ForceOffTrigger)
	}
	status.Power, status.ShutdownSince = power, time.Time{}
}

// nextBoot is called when the host is seen to be off, so that no sign of life
// from before counts for the next start.
func nextBoot(i *api.Instance) {
	i.Status.Boot = &api.Boot{Serial: cmp.Or(i.Status.Boot, &api.Boot{}).Serial + 1, Since: resource.Now()}
}

func noRestartAsked(i *api.Instance) bool {
	return i.Spec.RestartTrigger <= i.Status.RestartTrigger && !repairAsked(i, api.StrategyReboot)
}

// restart only powers off, and answers the request in the same event. The
// next step powers on, so a crash neither repeats nor loses the restart.
func (p *provisioner) restart(ctx context.Context, i *api.Instance) reconcile.Result {
	if wait, err := p.holdOff(ctx, i); err != nil {
		return wait
	}
	i.Status.RestartTrigger = max(i.Status.RestartTrigger, i.Spec.RestartTrigger)
	if repairAsked(i, api.StrategyReboot) {
		i.Status.RepairDone = i.Status.Remediation.Serial
	}
	result, _ := recordOff(i)
	return result
}

func (p *provisioner) holdOff(ctx context.Context, i *api.Instance) (reconcile.Result, error) {
	if p.awaitsShutdown(i) {
		return p.shutDown(ctx, i)
	}
	id := i.Status.Host.ExternalID
	return p.switchPower(ctx, i, id, api.PowerOff, func() (bool, error) { return backend.HoldOff(ctx, p.Hosts, id, resource.OwnerOf(i)) })
}

func word(power api.Power) string { return strings.ToLower(string(power)) }
