package pools

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	oldSpec = api.InstanceSpec{Image: &api.Image{URL: "old"}}
	newSpec = api.InstanceSpec{Image: &api.Image{URL: "new"}}
)

// traits change a member that runs the old image.
var traits = map[string]func(*api.Instance){
	"old": func(*api.Instance) {},
	"new": func(i *api.Instance) { i.Spec.Image = newSpec.Image },
	"done": func(i *api.Instance) {
		i.Spec.Image, i.Metadata.Annotations, i.Status.Install.Reinstall = newSpec.Image, map[string]string{rolloutKey: "2"}, true
	},
	"earlier": func(i *api.Instance) {
		i.Spec.Image, i.Metadata.Annotations, i.Status.Install.Reinstall = newSpec.Image, map[string]string{rolloutKey: "1"}, true
	},
	"asked":     func(i *api.Instance) { i.Spec.ReinstallTrigger++ },
	"down":      func(i *api.Instance) { i.Status.Phase = api.PhaseStarting },
	"silent":    func(i *api.Instance) { i.Status.Phase, i.Status.LeaseWait = api.PhaseProvisioning, api.LeaseOverdue },
	"failed":    func(i *api.Instance) { i.Status.Phase, i.Status.Install.State = api.PhaseFailed, api.InstallFailed },
	"calledOff": func(i *api.Instance) { i.Status.Install.Outdated = true },
	"halted":    func(i *api.Instance) { i.Spec.RunStrategy, i.Status.Phase = api.RunHalted, api.PhaseStopped },
	"hostless":  func(i *api.Instance) { i.Status.Phase, i.Status.Host, i.Status.Install = api.PhasePending, nil, nil },
	"protected": func(i *api.Instance) { i.Spec.DeletionProtection = new(true) },
	"passed":    func(i *api.Instance) { i.Metadata.Annotations = map[string]string{passedKey: "2"} },
	"rescue":    func(i *api.Instance) { i.Spec.Rescue, i.Status.Phase = new(true), api.PhaseFailed },
	"maintained": func(i *api.Instance) {
		i.Status.Phase, i.Status.Maintenance = api.PhaseUnavailable, &api.MaintenanceStatus{State: api.MaintenanceInProgress}
	},
}

func TestWhomARolloutReinstallsNext(t *testing.T) {
	for name, c := range map[string]struct {
		members string
		most    int
		// want is the next members, or "done" or "failed".
		want string
	}{
		"the highest indexes first":                   {"old old old", 2, "cb"},
		"one that is asked counts though it runs":     {"old old done+asked", 1, ""},
		"one that is back makes room":                 {"old old done", 1, "b"},
		"one that is down for any cause counts":       {"old new+down", 1, ""},
		"so does one in maintenance":                  {"old maintained", 1, ""},
		"one that waits for a host does not":          {"old new+hostless", 1, "a"},
		"and is brought up to date beside the limit":  {"old hostless hostless", 1, "cba"},
		"what an earlier rollout broke goes first":    {"earlier+failed earlier+failed old", 1, "b"},
		"as is what it called off, in its turn":       {"earlier+calledOff new", 1, "a"},
		"a failed reinstall stops it":                 {"old done+failed", 5, "failed"},
		"so does one that was called off":             {"old done+calledOff", 5, "failed"},
		"and a system that does not start":            {"old done+silent", 5, "failed"},
		"an earlier failure does not, while it waits": {"old done+failed+asked", 2, "a"},
		"nor does protection that came in time":       {"old done+calledOff+protected", 1, "a"},
		"the halted wait for proof":                   {"old halted", 2, "a"},
		"until the running are back":                  {"done+down halted", 2, ""},
		"and then follow":                             {"done halted", 2, "b"},
		"those out of reach are passed over":          {"done new protected rescue maintained", 9, "done"},
		"and stay so when they are back":              {"passed old", 2, "b"},
	} {
		var members []*api.Instance
		for n, word := range strings.Fields(c.members) {
			i := &api.Instance{Spec: oldSpec}
			i.Metadata.Name, i.Metadata.Owner = string(rune('a'+n)), &api.OwnerRef{Index: n + 1}
			i.Status.Phase, i.Status.Host, i.Status.Install = api.PhaseReady, &api.HostRef{}, &api.Install{State: api.InstallWritten}
			resource.SetCondition(i, api.Condition{Type: api.ConditionFailed, Message: "why"})
			for trait := range strings.SplitSeq(word, "+") {
				traits[trait](i)
			}
			members = append(members, i)
		}
		plan, got := planRollout(members, api.Rollout{Trigger: 2, Target: resource.InstallDigest(&newSpec)}, c.most), ""
		for _, i := range plan.next {
			got += i.Metadata.Name
		}
		if plan.done {
			got += "done"
		}
		if plan.failure != "" {
			got += "failed"
		}
		assert.Equal(t, c.want, got, name)
	}
}
