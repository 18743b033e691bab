package ironic

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend/guestnet"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	versionRescue = "1.38"

	stateRescuing       = "rescuing"
	stateRescueWait     = "rescue wait"
	stateRescue         = "rescue"
	stateRescueFailed   = "rescue failed"
	stateUnrescuing     = "unrescuing"
	stateUnrescueFailed = "unrescue failed"

	// Ironic gives a rescue ramdisk only a password, so keys and addresses go on
	// the kernel's command line. That has 2,048 bytes, and Ironic needs some.
	kernelArgumentsKey  = "kernel_append_params"
	kernelArgumentsPath = "/instance_info/" + kernelArgumentsKey
	maxRescueArguments  = 1200
)

var _ backend.Rescuer = (*Driver)(nil)

// rescueMark is in the stamp from before a rescue is asked for until the node is active again.
type rescueMark struct {
	mark
	// Arguments are those that the node's instance_info had before.
	Arguments string `json:"arguments,omitempty"`
}

func (n *node) inRescue() bool { return strings.Contains(n.State, "rescu") }

// rescueArguments names keys by their fingerprints, of which many more fit.
func rescueArguments(r backend.Rescue) (string, error) {
	var fingerprints []string
	for _, text := range r.SSHKeys {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
		if err != nil {
			return "", refused("one of the keys cannot be read", err.Error())
		}
		fingerprints = append(fingerprints, strings.TrimPrefix(ssh.FingerprintSHA256(key), "SHA256:"))
	}
	if len(fingerprints) == 0 {
		return "", refused("nobody could log in: give a key in spec.rescueKeys", "there is no key")
	}
	arguments := "metalbus.keys=" + strings.Join(fingerprints, ",")
	for _, a := range r.Attachments {
		arguments += " metalbus.port=" + portArgument(a)
	}
	if len(arguments) > maxRescueArguments {
		return "", refused("the rescue system cannot take so many keys and ports: give the few keys that it needs in spec.rescueKeys", "the kernel's command line would be too long")
	}
	return arguments, nil
}

// portArgument is what deploy/rescue/metalbus-rescue reads for one attachment.
func portArgument(a guestnet.Attachment) string {
	method, within, role := "static", a.IPv4.Prefix(), "other"
	if a.DHCP {
		// The range in which the lease must lie tells it from one of the provisioning network.
		method, within = "dhcp", a.IPv4.Subnet
		if a.IPv4.Address.IsValid() {
			within = netip.PrefixFrom(a.IPv4.Address, 32)
		}
	}
	if a.Primary {
		role = "primary"
	}
	argument := fmt.Sprintf("%s,%s,%s,%s,%s", a.MAC, method, within, a.IPv4.Gateway, role)
	if a.Bond != nil {
		argument += ",bond=" + guestnet.BondMode(a.Bond) + "+" + strings.Join(a.Bond.MACs, "+")
	}
	if a.VLAN != 0 {
		argument += fmt.Sprint(",vlan=", a.VLAN)
	}
	if a.IPv6.Address.IsValid() {
		argument += fmt.Sprintf(",ipv6=%s+%s", a.IPv6.Prefix(), a.IPv6.Gateway)
	}
	if a.Primary && !a.DHCP && len(a.Resolvers) > 0 {
		argument += ",dns=" + strings.Join(a.Resolvers, "+")
	}
	return argument
}

// CheckRescue implements backend.Rescuer.
func (d *Driver) CheckRescue(ctx context.Context, id string, owner api.Owner, want backend.Rescue) (err error) {
	defer backend.Measure(ctx, "check_rescue")(&err)
	n, s, err := d.readOwned(ctx, id, owner)
	if err != nil {
		return err
	}
	if _, err := rescueArguments(want); err != nil {
		return err
	}
	if err := cmp.Or(n.maintenanceError(), n.rescueRefusal(s)); err != nil {
		return err
	}
	var validity struct {
		Rescue struct {
			Result bool
			Reason string
		}
	}
	if err := d.send(ctx, request{version: versionRescue, method: http.MethodGet, path: "nodes/" + id + "/validate", reply: &validity}); err != nil {
		return err
	}
	// The password is the last thing that Ironic looks for, and comes with the request.
	if v := validity.Rescue; !v.Result && !strings.Contains(v.Reason, "rescue_password") {
		return &backend.Failure{Cause: "the operator has not set this host up for a rescue", Detail: shorten(v.Reason), Untouched: true}
	}
	return nil
}

func (n *node) rescueRefusal(s *stamp) error {
	f := &backend.Failure{Cause: "the back end cannot rescue the host just now; the operator can see why on the host", Untouched: true}
	switch {
	case s.installed() && (n.State == stateActive || n.inRescue()):
		return nil
	case n.State == stateDeployFailed:
		f.Cause = "the last reinstall failed, and Ironic rescues no host after that until a reinstall has succeeded"
	}
	f.Detail = "a node in the state " + n.State + " cannot be rescued"
	return f
}

// Rescue implements backend.Rescuer.
func (d *Driver) Rescue(ctx context.Context, id string, owner api.Owner, want backend.Rescue) (_ bool, err error) {
	defer backend.Measure(ctx, "rescue")(&err)
	n, s, err := d.readForAction(ctx, id, owner)
	if err != nil {
		return false, unlessBusy(err)
	}
	marked, on := s.Rescue != nil && s.Rescue.Number == want.Serial, n.Power == powerStates[api.PowerOn]
	// Ironic takes a start back if it lacks a worker, which changes only the time.
	begun := marked && n.left(&s.Rescue.mark) && (n.State != s.Rescue.From || n.State == stateRescueFailed || on)
	const failed = "the rescue system did not start; the operator can see why on the host"
	switch {
	case begun && n.State == stateRescue && on:
		return true, nil
	case n.Maintenance:
		return false, n.maintenanceError()
	case n.State == stateRescueWait && !begun:
		return false, unlessBusy(d.moveRescue(ctx, id, "abort"))
	case n.State == stateRescueWait && (d.overdue(n) || !on && n.Reservation == ""):
		return false, &backend.Failure{Cause: failed, Detail: "the rescue ramdisk's agent did not call back; check that the host can boot from the network", Stray: true}
	case n.moving():
		return false, nil
	case begun:
		return false, &backend.Failure{Cause: failed, Detail: shorten(d.errorText(ctx, n))}
	}
	if err := n.rescueRefusal(s); err != nil {
		return false, err
	}
	if !marked {
		if err := d.markRescue(ctx, n, s, want); err != nil {
			return false, unlessBusy(err)
		}
	}
	// Nobody is told the password: it would be a way in on the provisioning network.
	err = d.provision(ctx, id, versionRescue, map[string]any{"target": "rescue", "rescue_password": rand.Text()})
	if errors.Is(err, errHopeless) {
		return false, &backend.Failure{Cause: failed, Detail: err.Error(), Untouched: true}
	}
	return false, unlessBusy(err)
}

func (d *Driver) markRescue(ctx context.Context, n *node, s *stamp, want backend.Rescue) error {
	arguments, err := rescueArguments(want)
	if err != nil {
		return err
	}
	if s.Rescue == nil {
		s.Rescue = &rescueMark{}
		s.Rescue.Arguments, _ = scalar(n.InstanceInfo[kernelArgumentsKey])
	}
	s.Rescue.mark = *n.mark(want.Serial)
	ofNode, _ := scalar(n.DriverInfo[kernelArgumentsKey])
	_, err = d.restamp(ctx, n, s, set(kernelArgumentsPath, cmp.Or(s.Rescue.Arguments, ofNode, "%default%")+" "+arguments))
	return err
}

// Unrescue implements backend.Rescuer.
func (d *Driver) Unrescue(ctx context.Context, id string, owner api.Owner) (_ bool, err error) {
	defer backend.Measure(ctx, "unrescue")(&err)
	n, s, err := d.readForAction(ctx, id, owner)
	switch {
	case err != nil:
		return false, unlessBusy(err)
	case s.Rescue == nil:
		return true, nil
	case !n.inRescue():
		if m := s.Deploy; m != nil && m.Agent != "" && n.Internal.Deployed == "" {
			m.Agent = n.lastDeploy() // without an agent that is the time of any change of state
		}
		edits := n.unmarkRescue(s)
		_, err := d.restamp(ctx, n, s, edits...)
		return err == nil, unlessBusy(err)
	case n.Maintenance:
		return false, n.maintenanceError()
	case n.State == stateRescueWait:
		return false, unlessBusy(d.moveRescue(ctx, id, "abort"))
	case n.moving():
		return false, nil
	case n.State == stateUnrescueFailed:
		failure := fmt.Errorf("node %s could not be unrescued, which is tried again: %s", id, shorten(d.errorText(ctx, n)))
		return false, cmp.Or(unlessBusy(d.moveRescue(ctx, id, "unrescue")), failure)
	}
	return false, unlessBusy(d.moveRescue(ctx, id, "unrescue"))
}

// unmarkRescue drops the mark from s, and lists the edits that go with that.
func (n *node) unmarkRescue(s *stamp) []edit {
	m := s.Rescue
	switch s.Rescue = nil; {
	case m == nil || !n.has(kernelArgumentsPath):
		return nil
	case m.Arguments != "":
		return []edit{set(kernelArgumentsPath, m.Arguments)}
	}
	return []edit{remove(kernelArgumentsPath)}
}

func (d *Driver) moveRescue(ctx context.Context, id, verb string) error {
	return d.provision(ctx, id, versionRescue, map[string]any{"target": verb})
}
