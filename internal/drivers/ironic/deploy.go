package ironic

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// deployVerbs has the states from which an image can be written.
var deployVerbs = map[string]string{
	stateAvailable: "active", stateActive: "rebuild", stateDeployFailed: "rebuild", stateError: "rebuild",
}

// withoutBoot drops the step that would start the tenant's system on the
// provisioning network.
var withoutBoot = []map[string]any{{"interface": "deploy", "step": "boot_instance", "args": struct{}{}, "priority": 0}}

// Deploy implements backend.Actions.
func (d *Driver) Deploy(ctx context.Context, id string, owner api.Owner, want backend.Deployment) (bool, error) {
	n, s, err := d.readOwned(ctx, id, owner)
	if err != nil {
		return false, err
	}
	m := s.Deploy
	marked := m.is(want.Serial)
	begun := marked && n.deployBegun(s)
	switch {
	case m != nil && m.Number > want.Serial:
		return false, fmt.Errorf("node %s: deploy %d was overtaken by deploy %d", id, want.Serial, m.Number)
	case marked && m.Failure != nil:
		return false, m.Failure.err()
	case marked && s.Wipe != nil:
		return false, (&failure{Cause: "the host is being wiped", Detail: "a wipe has overtaken the deploy"}).err()
	case begun && n.deployed() && m.Done:
		return true, nil
	case begun && n.State == stateActive:
		m.Done = true
		_, err := d.restamp(ctx, n, s, set("/protected", true))
		return err == nil, unlessBusy(err)
	case n.Maintenance:
		return false, n.setAside()
	case n.moving():
		return false, nil
	case begun:
		return false, d.giveUp(ctx, n, s, m, deployFailure(d.complaint(ctx, n)))
	}
	return false, unlessBusy(d.startDeploy(ctx, n, s, want))
}

// deployBegun tells whether the deploy that s announces was ever started. The
// patch with the mark removed the config drive, and Ironic stores the new one
// first thing. The time of the last change of state is weaker evidence: it also
// moves when Ironic takes back a start for lack of workers, and may be whole seconds.
func (n *node) deployBegun(s *stamp) bool {
	m := s.Deploy
	_, hasDrive := n.InstanceInfo[driveKey]
	failedAgain := n.State == stateDeployFailed && n.left(m)
	return m.Done || hasDrive || n.lostHold(s) || failedAgain || n.State != m.From
}

func (d *Driver) startDeploy(ctx context.Context, n *node, s *stamp, want backend.Deployment) (err error) {
	drive, bad := configDrive(s.Owner, want)
	if bad != nil {
		return bad.err()
	}
	verb, possible := deployVerbs[n.State]
	if !possible {
		return deployFailure("a node in the state " + n.State + " cannot be deployed").err()
	}
	if s.Deploy == nil && n.InstanceUUID == n.standIn(s.UID) {
		// A spare takes over its owner's uid, if the old host has given it up.
		if n, err = d.vacate(ctx, n, s); err != nil {
			return err
		}
	}
	if !s.Deploy.is(want.Serial) || n.Protected {
		s.Deploy, s.Wipe = n.mark(want.Serial), nil
		after, err := d.hold(ctx, n, s, append(n.replaceImage(want.Image), set("/protected", false), set("/automated_clean", true))...)
		if err != nil || after.State != n.State {
			return err
		}
		n = after
	}
	err = d.send(ctx, request{
		version: versionDeploy, method: http.MethodPut, path: "nodes/" + n.UUID + "/states/provision",
		body: map[string]any{"target": verb, "configdrive": drive, "deploy_steps": withoutBoot},
	})
	if errors.Is(err, errHopeless) {
		return d.giveUp(ctx, n, s, s.Deploy, deployFailure(err.Error()))
	}
	return err
}
