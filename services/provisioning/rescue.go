package provisioning

import (
	"context"
	"errors"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonRescueFailed = "RescueFailed"

// rescue returns the function that picks the steps of an instance with status.rescue.
// Whatever interrupts a rescue leads to RescueOff, from where the spec decides anew.
// The steps in first begin each table.
func (p *provisioner) rescue(first ...step) func(*api.Instance) []step {
	first = append(first, step{Name: "await lost host", Done: hostNotLost, Run: dropLostRescue})
	interrupt := step{Name: "interrupt rescue", Done: p.rescueGoesOn, Run: p.interruptRescue}
	attach := step{Name: "attach", Done: p.isAttached, Run: p.attach}
	forget := step{Name: "forget unused force", Done: noForceLeftOver, Run: forgetForce}
	declare := step{Name: "declare ready", Condition: api.ConditionReady, Run: declareReady}
	off := func(then ...step) []step {
		return append([]step{
			{Name: "forget failed rescue", Done: noRescueToRepeat, Run: forgetRescueFailure},
			{Name: "cut off rescue", Done: p.noRescueAtLarge, Run: p.cutOffRescue, Aside: true},
			{Name: "restart", Condition: api.ConditionPowerSynced, Done: noRestartAsked, Run: p.restart},
			{Name: "power off", Condition: api.ConditionPowerSynced, Done: p.isOff, Run: p.powerOffInRescue},
		}, then...)
	}
	var (
		begin   = off(step{Name: "prepare rescue", Run: p.prepareRescue})
		running = []step{
			interrupt,
			{Name: "boot rescue system", Condition: api.ConditionPowerSynced, Done: rescueBooted, Run: p.bootRescue},
			{Name: "attach rescue system", Done: p.isAttached, Run: p.attachRunning},
			forget, declare,
		}
		failed  = off(attach, forget, step{Name: "report failed rescue", Run: reportRescueFailure})
		stopped = off(attach, step{Name: "set power", Condition: api.ConditionPowerSynced, Done: p.powerMatches, Run: p.setPower}, forget, declare)
		end     = off(attach, step{Name: "prepare end of rescue", Run: prepareUnrescue})
		ending  = []step{attach, {Name: "end rescue", Run: p.unrescue}}
	)
	pick := func(i *api.Instance) []step {
		switch r := i.Status.Rescue; {
		case r.State == api.RescueBooting, r.State == api.RescueRunning:
			return running
		case r.State == api.RescueEnding:
			return ending
		case r.Failure != "":
			return failed
		case wantsRescue(i):
			return begin
		// The end of a rescue starts the disk's system, so it waits for a start, a reinstall or a replacement.
		case wantedPower(i) == api.PowerOff && (noReinstallAsked(i) && !resource.ReplaceAsked(i) || resource.IsSet(i.Spec.Rescue)):
			return stopped
		}
		return end
	}
	return func(i *api.Instance) []step { return slices.Concat(first, pick(i)) }
}

func wantsRescue(i *api.Instance) bool {
	return resource.IsSet(i.Spec.Rescue) && wantedPower(i) == api.PowerOn
}

func noRescueToTakeUp(i *api.Instance) bool {
	if !resource.IsSet(i.Spec.Rescue) {
		return i.Status.Condition(api.ConditionRescued).Status == ""
	}
	return !wantsRescue(i) || i.Status.RescueRefused == i.Metadata.Generation
}

// takeUpRescue leaves the installed system alone unless the back end can rescue the host.
func (p *provisioner) takeUpRescue(ctx context.Context, i *api.Instance) reconcile.Result {
	if !resource.IsSet(i.Spec.Rescue) {
		resource.RemoveCondition(i, api.ConditionRescued)
		return reconcile.Next()
	}
	id := i.Status.Host.ExternalID
	want, err := p.rescueOf(i)
	if err == nil {
		err = backend.RescuerOf(p.Hosts).CheckRescue(ctx, id, resource.OwnerOf(i), want)
	}
	if refusal, refused := errors.AsType[*backend.Failure](err); refused {
		if err := p.noteRescueError(ctx, i, refusal.Detail); err != nil {
			return reconcile.Error(err)
		}
		i.Status.RescueRefused = i.Metadata.Generation
		resource.SetCondition(i, api.Condition{Type: api.ConditionRescued, Status: api.False, Reason: "RescueRefused", Message: refusal.Cause})
		return reconcile.Next()
	}
	if err != nil {
		return p.blocked(i, id, "rescue the host", err)
	}
	resource.RemoveCondition(i, api.ConditionRescued)
	i.Status.Rescue = &api.Rescue{State: api.RescueOff}
	return rescuing().After(0)
}

func rescuing() reconcile.Result {
	return reconcile.Waiting("Rescuing", "the rescue system is being started")
}

func unrescuing() reconcile.Result {
	return reconcile.Waiting("Unrescuing", "the host is being turned back to its disk")
}

// rescueOf gives a *backend.Failure for an instance that cannot be rescued.
func (p *provisioner) rescueOf(i *api.Instance) (backend.Rescue, error) {
	want, h := backend.Rescue{SSHKeys: i.Spec.RescueKeys}, p.ownHost(i)
	switch {
	case h == nil:
		return want, errHostLost
	case i.Status.Rescue != nil:
		want.Serial = i.Status.Rescue.Serial
	case !p.Config.Provisioning.Rescue:
		return want, &backend.Failure{Cause: "the operator has set up no rescue system"}
	case modeOf(h) != api.WiringAttached:
		return want, &backend.Failure{Cause: "the host's ports are where its adoption found them, and could not be put back after a rescue"}
	}
	if len(want.SSHKeys) == 0 {
		want.SSHKeys = i.Spec.SSHKeys
	}
	var err error
	want.Attachments, err = p.guestAttachments(i, i.Status.NetworkAttachments)
	return want, err
}

// prepareRescue takes the host to the provisioning network, and records the intent.
func (p *provisioner) prepareRescue(ctx context.Context, i *api.Instance) reconcile.Result {
	if wait, moved := p.move(ctx, i, api.WiringProvisioning); !moved {
		return wait
	}
	nextBoot(i)
	i.Status.Rescue, i.Status.Power = &api.Rescue{State: api.RescueBooting, Serial: i.Status.Boot.Serial}, ""
	resource.RemoveCondition(i, api.ConditionPowerSynced)
	return rescuing().After(0)
}

func rescueBooted(i *api.Instance) bool { return i.Status.Rescue.State == api.RescueRunning }

func (p *provisioner) bootRescue(ctx context.Context, i *api.Instance) reconcile.Result {
	id := i.Status.Host.ExternalID
	want, err := p.rescueOf(i)
	if err != nil {
		return reconcile.Error(err)
	}
	done, err := p.act(i, id, "rescue", func() (bool, error) { return backend.RescuerOf(p.Hosts).Rescue(ctx, id, resource.OwnerOf(i), want) })
	if failure, failed := errors.AsType[*backend.Failure](err); failed {
		if err := p.noteRescueError(ctx, i, failure.Detail); err != nil {
			return reconcile.Error(err)
		}
		i.Status.Rescue.State, i.Status.Rescue.Failure = api.RescueOff, failure.Cause
		return reconcile.Again()
	}
	if err != nil {
		return p.blocked(i, id, "rescue the host", err)
	}
	if !done {
		return rescuing()
	}
	if err := p.noteRescueError(ctx, i, ""); err != nil {
		return reconcile.Error(err)
	}
	p.surveyor.confirmPower(id, api.PowerOn)
	i.Status.Rescue.State, i.Status.Power = api.RescueRunning, api.PowerOn
	return reconcile.Done("PoweredOn", "the host is on").As(events.PoweredOn)
}

// noteRescueError shows the operator the back end's own text, or takes it back.
func (p *provisioner) noteRescueError(ctx context.Context, i *api.Instance, detail string) error {
	var cause error
	if detail != "" {
		cause = errors.New(detail)
	}
	return p.noteError(ctx, i, p.ownHost(i), reasonRescueFailed, cause)
}

// attachRunning moves the ports with the power on, since the rescue system lives in
// memory. It is the operator's, and lets nobody in until it is on the tenant's subnets.
func (p *provisioner) attachRunning(ctx context.Context, i *api.Instance) reconcile.Result {
	result, _ := p.rewire(ctx, i, api.WiringProvisioning, api.WiringAttached)
	return result
}

func declareRescued(i *api.Instance) reconcile.Result {
	result := reconcile.Waiting("InRescue", "the rescue system runs on %s at %s, until spec.rescue is set to false", i.Status.Host.Name, i.Status.PrimaryAddress).In(api.PhaseRescue)
	if i.Status.Phase != api.PhaseRescue {
		return result.As(events.Rescued)
	}
	return result
}
