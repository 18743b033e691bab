package ironic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

const (
	// enrolledKey, in a node's extra, has the uid of the Host that the node was made for.
	enrolledKey = "metalbus_enrolled"
	stateEnroll = "enroll"
)

func (n *node) enrolledFor() string {
	uid, _ := scalar(n.Extra[enrolledKey])
	return uid
}

// Servers implements backend.Enroller.
func (d *Driver) Servers(ctx context.Context) (_ []backend.Server, err error) {
	defer backend.Measure(ctx, "servers")(&err)
	nodes, err := d.listNodes(ctx, url.Values{}, filterFields+"driver_info")
	if err != nil {
		return nil, err
	}
	ports, err := list[port](ctx, d, versionPortGroups, "ports", portFields)
	if err != nil {
		return nil, err
	}
	byNode := portsByNode(ports)
	servers := make([]backend.Server, len(nodes))
	for i, n := range nodes {
		servers[i] = backend.Server{ID: n.UUID, Name: n.Name, EnrolledFor: n.enrolledFor(), BMCs: n.bmcs(), Ports: interfaces(n.Name, byNode[n.UUID], nil)}
	}
	return servers, nil
}

// Register implements backend.Enroller. The node gets the Host's uid, so there can be only one.
func (d *Driver) Register(ctx context.Context, r backend.Registration) (_ string, err error) {
	defer backend.Measure(ctx, "register")(&err)
	n, err := d.read(ctx, r.Host.UID)
	switch {
	case errors.Is(err, backend.ErrNotFound):
		if n, err = d.create(ctx, r); err == nil {
			err = d.setPorts(ctx, n, r.Ports)
		}
	case err == nil:
		err = d.amend(ctx, n, r)
	}
	return r.Host.UID, asRefusal(err)
}

// create makes a node that the configured filter selects.
func (d *Driver) create(ctx context.Context, r backend.Registration) (*node, error) {
	n := &node{UUID: r.Host.UID, Name: r.Host.Name + d.suffix, ResourceClass: r.Type, Owner: d.filter.Owner, Extra: map[string]json.RawMessage{}}
	n.Extra[enrolledKey], _ = json.Marshal(r.Host.UID) // it is text
	for key, value := range d.filter.Extra {
		n.Extra[key], _ = json.Marshal(value)
	}
	if len(d.filter.ConductorGroups) > 0 {
		n.ConductorGroup = d.filter.ConductorGroups[0]
	}
	if !d.filter.selects(n) {
		return nil, &backend.Refusal{Reason: backend.ReasonRefused,
			Message: fmt.Sprintf("backend.settings.nodes would not select a node named %s with the resource class %s: change the one or the other", n.Name, r.Type)}
	}
	body, err := d.hardwareType(ctx, r.BMC)
	if err != nil {
		return nil, err
	}
	body["uuid"], body["name"], body["resource_class"], body["extra"], body["driver_info"] = n.UUID, n.Name, r.Type, n.Extra, driverInfo(r.BMC)
	version := editions[len(editions)-1].version
	if n.ConductorGroup != "" {
		body["conductor_group"] = n.ConductorGroup
	}
	if n.Owner != "" {
		body["owner"], version = n.Owner, editions[len(editions)-2].version
	}
	return n, d.send(ctx, request{version: version, method: http.MethodPost, path: "nodes", body: body})
}

// Amend implements backend.Enroller.
func (d *Driver) Amend(ctx context.Context, id string, r backend.Registration) (err error) {
	defer backend.Measure(ctx, "amend")(&err)
	n, err := d.read(ctx, id)
	if err != nil {
		return err
	}
	return asRefusal(d.amend(ctx, n, r))
}

func (d *Driver) amend(ctx context.Context, n *node, r backend.Registration) error {
	ours := n.enrolledFor() == r.Host.UID
	edits := n.passwordEdits(r.BMC)
	if ours {
		var err error
		if edits, err = d.bmcEdits(ctx, n, r.BMC); err != nil {
			return err
		}
	}
	if len(edits) > 0 {
		if _, err := d.patch(ctx, n.UUID, edits); err != nil {
			return err
		}
	}
	if d.verifyAsked.Delete(n.UUID); !ours {
		return nil
	}
	return d.setPorts(ctx, n, r.Ports)
}

var taken = regexp.MustCompile(`already exists`)

// asRefusal picks out the errors that asking again does not mend.
func asRefusal(err error) error {
	r, refused := errors.AsType[*refusal](err)
	switch {
	case !refused || errors.Is(err, backend.ErrBusy):
		return err
	case r.status == http.StatusConflict && taken.MatchString(r.text):
		return &backend.Refusal{Reason: backend.ReasonDuplicate, Message: "Ironic has part of it already: " + r.text}
	case r.status == http.StatusConflict, errors.Is(err, errHopeless), errors.Is(err, errForbidden), errors.Is(err, errTooOld):
		return &backend.Refusal{Reason: backend.ReasonRefused, Message: err.Error()}
	}
	return err
}

// Verify implements backend.Enroller.
func (d *Driver) Verify(ctx context.Context, id string) (_ bool, err error) {
	defer backend.Measure(ctx, "verify")(&err)
	for {
		n, err := d.read(ctx, id)
		if err != nil || n.State == "verifying" || n.State == stateEnroll && n.Reservation != "" {
			return false, err
		}
		if _, asked := d.verifyAsked.LoadAndDelete(id); n.State != stateEnroll {
			return true, nil
		} else if asked {
			return false, ExplainLogin(d.errorText(ctx, n))
		}
		if err := d.move(ctx, id, string(wipeManage)); err != nil {
			return false, asRefusal(unlessBusy(err))
		}
		d.verifyAsked.Store(id, true)
	}
}

var (
	wrongPassword  = regexp.MustCompile(`(?i)returned code 40[13]|unauthorized|X-Auth-Token`)
	badCertificate = regexp.MustCompile(`(?i)certificate|\bSSL`)
	ipmiFailure    = regexp.MustCompile(`IPMI call failed`)
)

// ExplainLogin turns Ironic's text about a BMC that it could not read into a Refusal.
func ExplainLogin(detail string) *backend.Refusal {
	reason, message := backend.ReasonBMCUnreachable, "the back end cannot use the BMC"
	switch words := urls.ReplaceAllString(detail, ""); {
	case wrongPassword.MatchString(words):
		reason, message = backend.ReasonWrongPassword, "the BMC refuses the user name or the password"
	case badCertificate.MatchString(words):
		reason, message = backend.ReasonBadCertificate, "Ironic does not trust the BMC's certificate: give its CA to Ironic too, in [redfish] verify_ca, or set spec.bmc.insecure"
	case ipmiFailure.MatchString(words):
		reason, message = backend.ReasonWrongPassword, "the BMC refuses the user name or the password, or does not answer: Ironic does not say which for IPMI"
	}
	return &backend.Refusal{Reason: reason, Message: message + " (Ironic: " + shorten(detail) + ")"}
}

// Remove implements backend.Enroller.
func (d *Driver) Remove(ctx context.Context, id string) (_ bool, err error) {
	defer backend.Measure(ctx, "remove")(&err)
	n, err := d.read(ctx, id)
	switch {
	case errors.Is(err, backend.ErrNotFound):
		return true, nil
	case err != nil:
		return false, err
	case n.stamp() != nil || n.foreign():
		return false, fmt.Errorf("node %s: %w", id, backend.ErrNotOurs)
	case n.Maintenance && !n.bmcLost():
		return false, n.maintenanceError()
	case n.moving():
		return false, nil
	case n.State == stateAvailable: // from which Ironic can be set to delete no node
		err = d.move(ctx, id, string(wipeManage))
	}
	if err == nil {
		err = d.send(ctx, request{version: versionVerbs, method: http.MethodDelete, path: "nodes/" + id})
	}
	return err == nil, unlessBusy(err)
}
