package ironic

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/metalbus/metalbus/pkg/api"
)

// noSwitchID is the usual stand-in for a switch that is known only by name: Ironic insists on an id.
const noSwitchID = "00:00:00:00:00:00"

var portName = regexp.MustCompile(`^[\w.-]+$`)

func (d *Driver) portsOf(ctx context.Context, id string) ([]port, error) {
	return listWhere[port](ctx, d, versionPortGroups, "ports", url.Values{"node": {id}, "fields": {portFields + ",extra"}})
}

func (d *Driver) patchPort(ctx context.Context, p port, edits ...edit) error {
	return d.send(ctx, request{version: versionPortGroups, method: http.MethodPatch, path: "ports/" + p.UUID, body: edits})
}

// setPorts gives the node the stated ports, and drops those that were stated and no
// longer are. Ironic changes a port in few states, so one that differs is made anew.
func (d *Driver) setPorts(ctx context.Context, n *node, stated []api.HostPort) error {
	have, err := d.portsOf(ctx, n.UUID)
	if err != nil {
		return err
	}
	missing := slices.Clone(stated)
	for _, p := range have {
		was := p.Extra.Stated
		at := slices.IndexFunc(missing, func(s api.HostPort) bool { return s.MAC == p.MAC })
		switch {
		case at >= 0 && was != nil && *was == missing[at]:
			missing = slices.Delete(missing, at, at+1)
		case at >= 0 || was != nil:
			if err := d.send(ctx, request{version: versionPortGroups, method: http.MethodDelete, path: "ports/" + p.UUID}); err != nil {
				return err
			}
		}
	}
	for _, p := range missing {
		if err := d.createPort(ctx, n, p); err != nil {
			return err
		}
	}
	return nil
}

// createPort writes the cable too, so that it outlasts the loss of Metalbus's store.
func (d *Driver) createPort(ctx context.Context, n *node, p api.HostPort) error {
	body := map[string]any{"node_uuid": n.UUID, "address": p.MAC, "pxe_enabled": p.Provisioning, "extra": map[string]any{stampKey: p}}
	if p.SwitchPort != "" {
		link := map[string]string{"switch_id": noSwitchID, "port_id": p.SwitchPort}
		if id, err := net.ParseMAC(p.Switch); err == nil && len(id) == 6 {
			link["switch_id"] = id.String()
		} else if p.Switch != "" {
			link["switch_info"] = p.Switch
		}
		body["local_link_connection"] = link
	}
	r := request{version: versionPortGroups, method: http.MethodPost, path: "ports", body: body}
	if portName.MatchString(p.Name) {
		named := r
		named.version, body["name"] = versionPortNames, n.Name+"."+p.Name
		if err := d.send(ctx, named); !errors.Is(err, errTooOld) {
			return err
		}
		delete(body, "name")
	}
	return d.send(ctx, r)
}
