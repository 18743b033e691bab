package workload

import (
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
)

// The high-water mark shows a store that has gone back or was emptied. Each pod
// keeps its own, which ends with it. So one service's pods copy theirs to a
// ConfigMap, which every pod reads when it starts, and which nothing here removes.
const (
	markCopier = service.Janitor
	stateDir   = "/var/lib/metalbus"
)

// MarkName is the name of that ConfigMap.
func MarkName(installation string) string { return installation + "-mark" }

func (in Installation) mountMark(name string, p *pod) {
	state := mount{Name: "state", MountPath: stateDir}
	p.attach(volume{Name: state.Name, EmptyDir: &struct{}{}}, state)
	p.attach(volume{Name: "mark", ConfigMap: &files{Name: MarkName(in.Name), Optional: true}}, mount{MountPath: mountRoot + "mark", ReadOnly: true})
	own := &p.Containers[0]
	own.Env = append(own.Env, envVar{Name: "STATE_DIRECTORY", Value: stateDir})
	if name != markCopier {
		return
	}
	state.ReadOnly = true
	p.Containers = append(p.Containers, container{
		Name: "mark", Image: own.Image, ImagePullPolicy: own.ImagePullPolicy,
		Command: own.Command, Args: []string{"kube", "copy-mark", stateDir + "/" + config.MarkFileName, "--name", in.Name},
		Resources: Resources{Requests: requests("5m", "32Mi")}, SecurityContext: own.SecurityContext, VolumeMounts: []mount{state},
	})
}
