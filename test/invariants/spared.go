package invariants

import (
	"time"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

// spared follows when a machine must be left as it is: from its adoption until
// something is asked of it, and during its maintenance.
type spared struct {
	// adoptions and maintenances go by host.
	adoptions, maintenances map[string][]span
	// adopted has every tenure that began with an adoption, and attached the hosts whose ports may move for one.
	adopted  map[tenure]bool
	attached map[string]bool
}

func newSpared() *spared {
	return &spared{adoptions: map[string][]span{}, maintenances: map[string][]span{}, adopted: map[tenure]bool{}, attached: map[string]bool{}}
}

func (s *spared) follow(o api.Object, at time.Time, v *violations) {
	switch o := o.(type) {
	case *api.Host:
		s.followHost(o, at, v)
	case *api.Instance:
		if adopt := o.Spec.Adopt; adopt != nil && s.adopted[tenure{adopt.Host, o.Metadata.UID}] {
			if s.attached[adopt.Host] = adopt.Attach; asksSomething(o) && o.Status.Host != nil && o.Status.Host.Name == adopt.Host {
				end(s.adoptions[adopt.Host], at)
			}
		}
	}
}

func (s *spared) followHost(h *api.Host, at time.Time, v *violations) {
	name := h.Metadata.Name
	switch {
	case h.Status.Adopting:
		s.adoptions[name], s.adopted[tenure{name, ownerUID(h)}] = opened(s.adoptions[name], at), true
		if meansWipe(h) {
			v.add(9, "host %s is wiped while it is being adopted", name)
		}
	case h.Status.Owner == nil && h.Status.Quarantine == nil && resource.Obstacle(h) == "", resource.Recovering(h) && h.Status.RecoverTrigger > 0:
		// After a failed adoption, the host's own user or the operator has given it up.
		end(s.adoptions[name], at)
	}
	if resource.InProgress(h.Status.Maintenance) && h.Spec.Maintenance != nil {
		s.maintenances[name] = opened(s.maintenances[name], at)
	} else {
		end(s.maintenances[name], at)
	}
}

// asksSomething is true once an adopted instance gives a cause to touch its host.
func asksSomething(i *api.Instance) bool {
	spec, status := &i.Spec, &i.Status
	wantsOff := spec.RunStrategy == api.RunHalted
	return resource.Deleting(i) || resource.UnderMaintenance(i) || status.Remediation != nil || wantsOff != (status.Power == api.PowerOff) && i.Metadata.Generation > 1 ||
		spec.ReinstallTrigger > 0 || spec.ReplaceTrigger > 0 || spec.RestartTrigger > status.RestartTrigger
}

// check passes over what was done at the BMC, which knows no owner.
func (s *spared) check(a *hardware.Action, v *violations) {
	moved, byBackend := a.Kind == hardware.Move, a.Extra != nil || a.Instance != "" || a.Kind == hardware.Wipe || a.Kind == hardware.Deploy
	if within(s.adoptions[a.Host], a.At) && (byBackend || moved && !s.attached[a.Host]) {
		v.add(9, "%s had a %s though it was only adopted (action %d)", a.Host, a.Kind, a.Seq)
	}
	if within(s.maintenances[a.Host], a.At) && byBackend {
		v.add(9, "%s had a %s during its maintenance (action %d)", a.Host, a.Kind, a.Seq)
	}
}
