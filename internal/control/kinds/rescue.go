package kinds

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// rescue keeps a rescue and the loss of a disk apart. Were either only held until
// the other had ended, it would destroy what had just been mended.
func (r *Review) rescue(spec *api.InstanceSpec, stored *api.Instance) {
	const field = "spec.rescue"
	if stored == nil {
		r.noRescue("spec", spec, "a new instance has nothing to rescue")
		return
	}
	was := &stored.Spec
	if keepFlag(&spec.Rescue, was.Rescue); !resource.IsSet(spec.Rescue) {
		r.unused("spec.rescueKeys", len(spec.RescueKeys) > 0 && !SameJSON(spec.RescueKeys, was.RescueKeys), "spec.rescue is not true")
		spec.RescueKeys = nil
		return
	}
	if spec.RescueKeys == nil {
		spec.RescueKeys = was.RescueKeys
	} else {
		r.sshKeys("spec.rescueKeys", spec.RescueKeys)
	}
	if spec.ReinstallTrigger > was.ReinstallTrigger {
		r.Add("spec.reinstallTrigger", events.CodeInvalid, "cannot be raised during a rescue: set spec.rescue to false, with it or first")
	}
	if spec.ReplaceTrigger > was.ReplaceTrigger {
		r.Add("spec.replaceTrigger", events.CodeInvalid, "cannot be raised during a rescue: set spec.rescue to false first")
	}
	switch status := &stored.Status; {
	case resource.IsSet(was.Rescue):
	case r.NoRescue != "":
		r.Add(field, events.CodeInvalid, "%s", r.NoRescue)
	case status.Install == nil || status.Install.State != api.InstallWritten || status.Leaving != "" || was.ReinstallTrigger > status.Attempts.ReinstallTrigger:
		r.Add(field, events.CodeInvalid, "only an installed system can be rescued, and this instance's install is under way or has failed")
	case resource.ReplaceAsked(stored):
		r.Add(field, events.CodeInvalid, "the host is about to be replaced, with all its disks: set deletionProtection first, which calls that off")
	case len(spec.SSHKeys)+len(spec.RescueKeys) == 0:
		r.Add("spec.rescueKeys", events.CodeRequired, "is required, since the instance has no sshKeys and nobody could log in")
	}
}

// noRescue refuses a rescue in a spec that new instances are made from.
func (r *Review) noRescue(path string, spec *api.InstanceSpec, why string) {
	r.unused(path+".rescue", resource.IsSet(spec.Rescue), why)
	r.unused(path+".rescueKeys", len(spec.RescueKeys) > 0, why)
	spec.Rescue = nil
}
