package action

import "github.com/metalbus/metalbus/pkg/api"

func onInstances() []Action {
	return []Action{
		define("start", "Power on a stopped instance", "is starting", setRunStrategy(api.RunAlways)),
		orForceOff(define("stop", "Shut an instance down; it keeps its host, disks and addresses", "is stopping", setRunStrategy(api.RunHalted))),
		orForceOff(define("restart", "Shut an instance down and start it again", "is restarting", raiseRestartTrigger)),
	}
}

func setRunStrategy(strategy api.RunStrategy) func(*api.Instance) (map[string]any, error) {
	return func(*api.Instance) (map[string]any, error) { return map[string]any{"runStrategy": strategy}, nil }
}

func raiseRestartTrigger(i *api.Instance) (map[string]any, error) {
	if i.Spec.RunStrategy == api.RunHalted {
		return nil, refusal("it is stopped, and a restart would leave it so: start it")
	}
	return map[string]any{"restartTrigger": i.Spec.RestartTrigger + 1}, nil
}

func orForceOff(a Action) Action {
	a.Forced = func(o api.Object) map[string]any {
		return map[string]any{"forceOffTrigger": o.(*api.Instance).Spec.ForceOffTrigger + 1}
	}
	return a
}
