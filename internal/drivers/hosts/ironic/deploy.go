package ironic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// deployVerbs has the states from which an image can be written.
var deployVerbs = map[string]string{
	stateAvailable: "active", stateActive: "rebuild", stateDeployFailed: "rebuild", stateError: "rebuild",
}

// reopeningVerbs lead to available after someone else's undeploy. Its cleaning
// fails as a rule, since the host is on its tenant's network.
var reopeningVerbs = map[string]string{stateCleanFailed: "manage", stateManageable: "provide"}

// withoutBoot drops the step that would start the tenant's system on the
// provisioning network.
var withoutBoot = []map[string]any{{"interface": "deploy", "step": "boot_instance", "args": struct{}{}, "priority": 0}}

// forcedOffPath makes Ironic power the host off itself at the end of a deploy. It
// does not record that the agent has done so, and its next sync would start the host.
const forcedOffPath = "/driver_info/deploy_forces_oob_reboot"

// Deploy implements backend.Installer.
func (d *Driver) Deploy(ctx context.Context, id string, owner api.Owner, want backend.Deployment) (_ bool, err error) {
	defer backend.Measure(ctx, "deploy")(&err)
	n, s, err := d.readForAction(ctx, id, owner)
	if err != nil {
		return false, unlessBusy(err)
	}
	m := s.Deploy
	marked := m.is(want.Serial)
	begun := marked && n.deployBegun(s)
	switch {
	case m != nil && m.Number > want.Serial:
		return false, fmt.Errorf("node %s: deploy %d was overtaken by deploy %d", id, want.Serial, m.Number)
	case marked && m.Failure != nil:
		return false, m.Failure
	case marked && s.Wipe != nil:
		return false, &backend.Failure{Cause: "the host is being wiped", Detail: "a wipe has overtaken the deploy"}
	case begun && n.deployed() && m.Done:
		return true, nil
	case begun && n.State == stateActive:
		m.Done, m.Agent = true, n.lastDeploy()
		_, err := d.restamp(ctx, n, s, set("/protected", true), set(cleaningPath, true))
		return err == nil, unlessBusy(err)
	case n.Maintenance:
		return false, n.maintenanceError()
	case begun && n.State == stateDeployWait:
		return false, unlessBusy(d.awaitAgent(ctx, n, s))
	case n.moving():
		return false, nil
	case begun:
		return false, unlessBusy(d.deployFailed(ctx, n, s, want))
	case marked:
		return false, unlessBusy(d.startDeploy(ctx, n, s, want, m.Remedy))
	}
	return false, unlessBusy(d.startDeploy(ctx, n, s, want, ""))
}

// awaitAgent powers off a host whose agent is overdue. Ironic takes neither a patch
// nor an abort in that state, so a waiting node that is off is the record of the failure.
func (d *Driver) awaitAgent(ctx context.Context, n *node, s *stamp) error {
	switch {
	case n.Reservation != "" || n.TargetPower != "" || n.Internal.AgentURL != "":
		return nil
	case n.Power != powerStates[api.PowerOff] && !d.overdue(n):
		return nil
	case n.Power != powerStates[api.PowerOff] && n.LastError == "":
		return d.askPower(ctx, n, powerStates[api.PowerOff])
	}
	// A BMC that has failed to power off must not keep the caller from isolating the host.
	f := newFailure(deployCauses, unknownDeployCause, deployTimeout+": the agent was silent for longer than backend.settings.callbackTimeout")
	f.Untouched = n.unreached(s)
	return f
}

// unreached is true if the owner's only deploy is over and no agent ever called back
// for it, so the disks are untouched and the node can be undeployed without cleaning.
func (n *node) unreached(s *stamp) bool {
	m := s.Deploy
	over := slices.Contains([]string{stateDeployFailed, "deleting", stateError}, n.State) || n.State == stateDeployWait && n.Power == powerStates[api.PowerOff]
	return over && s.Pristine && s.Wipe == nil && m != nil && !m.Done && m.Agent == n.Internal.Deployed && n.skipsCleaning() && !n.fake()
}

func (d *Driver) deployFailed(ctx context.Context, n *node, s *stamp, want backend.Deployment) error {
	detail := d.errorText(ctx, n)
	if remedy := n.remedyFor(want.Image, detail); remedy != "" && s.Deploy.Remedy == "" {
		return d.startDeploy(ctx, n, s, want, remedy)
	}
	return d.giveUpDeploy(ctx, n, s, ExplainDeploy(want.Image, detail))
}

func (d *Driver) giveUpDeploy(ctx context.Context, n *node, s *stamp, f *backend.Failure) error {
	// Before a remedy, the first try has booted the host.
	f.Untouched = f.Untouched && s.Deploy.Remedy == "" || f.Stray && n.unreached(s)
	return d.giveUp(ctx, n, s, s.Deploy, f, set(cleaningPath, true))
}

// deployBegun tells whether the deploy that s announces was ever started. The
// patch with the mark removed the config drive, and Ironic stores the new one
// first thing. The time of the last change of state is weaker evidence: it also
// moves when Ironic takes back a start for lack of workers, and may be whole seconds.
func (n *node) deployBegun(s *stamp) bool {
	m := s.Deploy
	_, hasDrive := n.InstanceInfo[driveKey]
	failedAgain := n.State == stateDeployFailed && n.left(m)
	return m.Done || hasDrive || n.lostInstanceUUID(s) || failedAgain || n.State != m.From
}

// order is what Ironic is given for a deploy, beside the image.
type order struct {
	verb  string
	drive map[string]any
	// rootDevice is a hint that the node lacks.
	rootDevice hint
}

// prepareDeploy changes nothing. It gives a *backend.Failure for a deploy that must not start.
func (d *Driver) prepareDeploy(ctx context.Context, n *node, s *stamp, want backend.Deployment) (o order, err error) {
	var bad *backend.Failure
	o.verb = deployVerbs[n.State]
	rewrites := s.installed() && n.State != stateAvailable
	if verb := reopeningVerbs[n.State]; verb != "" && s.installed() && !n.Retired {
		// The undeploy has dropped any hint of ours, and the same disk is chosen again.
		o.verb, rewrites = verb, !slices.Contains(s.Added, rootDevicePath)
	}
	o.drive, bad = configDrive(s.Owner, want)
	switch {
	case bad != nil:
	case o.verb == "":
		bad = &backend.Failure{Cause: operatorAtWork, Detail: "a node in the state " + n.State + " cannot be deployed", Untouched: true}
	case strings.HasPrefix(strings.ToLower(want.Image.URL), "oci:") && n.DeployInterface != "direct" && !n.fake():
		bad = refused("this host takes no oci:// image; give the http or https URL of a disk image",
			"the deploy interface "+n.DeployInterface+" could run an oci:// image's code in the ramdisk; set it to direct")
	default:
		o.rootDevice, err = d.rootHint(ctx, n, s, want.RootDevice, rewrites)
		return o, err
	}
	return o, bad
}

func (d *Driver) startDeploy(ctx context.Context, n *node, s *stamp, want backend.Deployment, remedy remedy) error {
	o, err := d.prepareDeploy(ctx, n, s, want)
	if err != nil {
		return err
	}
	if reopeningVerbs[n.State] != "" {
		return d.reopen(ctx, n, s, o.verb)
	}
	if s.Deploy == nil && n.InstanceUUID == n.standIn(s.UID) {
		// A spare takes over its owner's uid, if the old host has given it up.
		if n, err = d.vacate(ctx, n, s); err != nil {
			return err
		}
	}
	if !s.Deploy.is(want.Serial) || s.Deploy.Remedy != remedy || n.Protected {
		after, err := d.occupy(ctx, n, s, d.markDeploy(n, s, want, o, remedy)...)
		if err != nil || after.State != n.State {
			return err
		}
		n = after
	}
	err = d.provision(ctx, n.UUID, versionDeploy, map[string]any{"target": o.verb, "configdrive": o.drive, "deploy_steps": withoutBoot})
	if errors.Is(err, errHopeless) {
		f := ExplainDeploy(want.Image, err.Error())
		f.Untouched = true
		return d.giveUpDeploy(ctx, n, s, f)
	}
	return err
}

// reopen keeps the node from Ironic's other users, and from a cleaning that would take its other disks.
func (d *Driver) reopen(ctx context.Context, n *node, s *stamp, verb string) (err error) {
	if n.State == stateManageable {
		if n, err = d.occupy(ctx, n, s, set(cleaningPath, false)); err != nil {
			return err
		}
		if !n.skipsCleaning() {
			return &backend.Failure{Cause: operatorAtWork, Detail: "the node cannot be made available without cleaning it", Untouched: true}
		}
	}
	return d.move(ctx, n.UUID, verb)
}

// markDeploy announces the deploy in s, and lists the edits that go with that.
func (d *Driver) markDeploy(n *node, s *stamp, want backend.Deployment, o order, remedy remedy) []edit {
	m := n.mark(want.Serial)
	m.Again, m.Remedy, m.Agent = s.installed() && n.State != stateAvailable, remedy, n.Internal.Deployed
	if !s.installed() {
		s.NodeHint = hintIn(n.Properties)
	}
	s.Pristine = s.Pristine && (s.Deploy == nil || s.unused())
	s.Deploy, s.Wipe, s.Check = m, nil, nil

	switch remedy {
	case stateRaw:
		want.Image.Format = "raw"
	case fetchFirst:
		// The conductor checks no checksum of a URL that it has in its cache. No server sees a fragment.
		want.Image.URL += fmt.Sprintf("#%s-%d", s.UID, want.Serial)
	}
	// A running deploy takes no patch, so cleaning is set now for the wipe that may break it off.
	edits := append(n.replaceImage(want.Image), set("/protected", false), set(cleaningPath, len(d.stepsOfWipe()) == 0))
	edits = append(edits, n.unmarkRescue(s)...)
	if remedy == fetchFirst {
		edits = append(edits, s.add(downloadSourcePath, "local"))
	} else if n.has(downloadSourcePath) && slices.Contains(s.Added, downloadSourcePath) {
		edits = append(edits, remove(downloadSourcePath))
	}
	if !n.has(forcedOffPath) {
		edits = append(edits, s.add(forcedOffPath, true))
	}
	if o.rootDevice != nil {
		edits = append(edits, s.add(rootDevicePath, o.rootDevice))
	}
	return edits
}
