package ironic

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gophercloud/gophercloud/v2"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

// Each call uses the microversion that brought the newest thing that it needs.
const (
	versionPower           = "1.1"
	versionVerbs           = "1.15" // clean
	versionPortGroups      = "1.24"
	versionBondModes       = "1.26"
	versionSoftPower       = "1.27"
	versionDriverDetails   = "1.30"
	versionAbortInspection = "1.41"
	versionDeploy          = "1.69" // deploy_steps
	versionHistory         = "1.78"
	versionInventory       = "1.81"
	versionPortNames       = "1.88"
	versionHealth          = "1.109"
)

const pageSize = "1000"

// lenient makes jsonv2, which is much faster than encoding/json, accept the same input.
var lenient = jsonv2.JoinOptions(jsonv2.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

type request struct {
	version, method, path string
	query                 url.Values
	body, reply           any
}

func (d *Driver) send(ctx context.Context, r request) error {
	client, err := d.session.at(ctx, r.version)
	if err == nil {
		address := client.ServiceURL(r.path)
		if len(r.query) > 0 {
			address += "?" + r.query.Encode()
		}
		var response *http.Response
		response, err = client.Request(ctx, r.method, address, &gophercloud.RequestOpts{JSONBody: r.body, KeepResponseBody: r.reply != nil})
		if err == nil && r.reply != nil {
			defer response.Body.Close()
			err = jsonv2.UnmarshalRead(response.Body, r.reply, lenient)
		}
	}
	if err != nil {
		return fmt.Errorf("ironic: %s %s: %w", r.method, r.path, explain(err, r.version))
	}
	return nil
}

type item interface{ id() string }

// list reads a whole collection.
func list[T item](ctx context.Context, d *Driver, version, collection, fields string) ([]T, error) {
	return listWhere[T](ctx, d, version, collection, url.Values{"fields": {fields}})
}

// listWhere pages by its own marker, because the link to the next page drops
// the filters, and names an address that may not be the one we can reach.
func listWhere[T item](ctx context.Context, d *Driver, version, collection string, query url.Values) ([]T, error) {
	var all []T
	query.Set("limit", pageSize)
	for {
		var page struct {
			Nodes, Ports, Portgroups []T
			Next                     string
		}
		if err := d.send(ctx, request{version: version, method: http.MethodGet, path: collection, query: query, reply: &page}); err != nil {
			return nil, err
		}
		items := map[string][]T{"nodes": page.Nodes, "ports": page.Ports, "portgroups": page.Portgroups}[collection]
		if items == nil {
			return nil, fmt.Errorf("ironic: the answer is no list of %s; check the setting url", collection)
		}
		all = append(all, items...)
		if page.Next == "" || len(items) == 0 {
			return all, nil
		}
		marker := items[len(items)-1].id()
		if marker == query.Get("marker") {
			return nil, fmt.Errorf("ironic: the list of %s repeats a page", collection)
		}
		query.Set("marker", marker)
	}
}

// edition is a microversion in which to read nodes, and the fields that it adds to the oldest one's.
type edition struct{ version, fields string }

// editions has the newest first. Each asks for the owner if it can: without that
// field, some releases hide the errors of a project's own nodes from it.
var editions = []edition{
	{"1.95", ",owner,lessee,retired,disable_power_off"},
	{"1.65", ",owner,lessee,retired"},
	{"1.50", ",owner"},
	{"1.48", ""}, // protected
}

// filterFields are those that tell whether a node is selected or stamped.
const filterFields = "uuid,name,resource_class,conductor_group,extra,"

// inNewestEdition repeats a read of nodes until Ironic speaks its edition.
func (d *Driver) inNewestEdition(read func(edition) error) error {
	oldest := int32(len(editions) - 1)
	if d.filter.Owner != "" {
		oldest--
	}
	for i := d.edition.Load(); ; i++ {
		if err := read(editions[i]); !errors.Is(err, errTooOld) || i == oldest {
			d.edition.Store(i)
			return err
		}
	}
}

func (d *Driver) listNodes(ctx context.Context, query url.Values, fields string) (nodes []*node, err error) {
	err = d.inNewestEdition(func(e edition) error {
		query.Set("fields", fields+e.fields)
		nodes, err = listWhere[*node](ctx, d, e.version, "nodes", query)
		return err
	})
	return nodes, err
}

func (d *Driver) read(ctx context.Context, id string) (*node, error) {
	return d.readFields(ctx, id, filterFields+hostFields+","+actionFields)
}

func (d *Driver) readFields(ctx context.Context, id, fields string) (*node, error) {
	if !isUUID(id) {
		return nil, fmt.Errorf("node %q: %w", id, backend.ErrNotFound)
	}
	var n node
	err := d.inNewestEdition(func(e edition) error {
		return d.send(ctx, request{version: e.version, method: http.MethodGet, path: "nodes/" + id, query: url.Values{"fields": {fields + e.fields}}, reply: &n})
	})
	if errors.Is(err, errNoNode) {
		return nil, fmt.Errorf("node %s: %w", id, backend.ErrNotFound)
	}
	if err == nil && !strings.EqualFold(n.UUID, id) {
		err = fmt.Errorf("ironic: the answer is not the node %s; check the setting url", id)
	}
	return &n, err
}

// edit is one operation of a JSON patch.
type edit map[string]any

func set(path string, value any) edit { return edit{"op": "add", "path": path, "value": value} }
func remove(path string) edit         { return edit{"op": "remove", "path": path} }

const cleaningPath = "/automated_clean"

// patch applies all the edits or none, and returns the node as it then is. With
// Keystone only a system admin may turn cleaning off, so for others it stays on.
func (d *Driver) patch(ctx context.Context, id string, edits []edit) (*node, error) {
	turn, _ := d.patching.LoadOrStore(id, &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	var n node
	r := request{version: editions[d.edition.Load()].version, method: http.MethodPatch, path: "nodes/" + id, body: edits, reply: &n}
	err := d.send(ctx, r)
	turnsOff := func(e edit) bool { return e["path"] == cleaningPath && e["value"] == false }
	if errors.Is(err, errForbidden) && slices.ContainsFunc(edits, turnsOff) {
		r.body = slices.DeleteFunc(edits, turnsOff)
		err = d.send(ctx, r)
	}
	return &n, err
}

// move sends a provisioning verb that takes no arguments.
func (d *Driver) move(ctx context.Context, id, verb string) error {
	return d.provision(ctx, id, versionVerbs, map[string]any{"target": verb})
}

func (d *Driver) provision(ctx context.Context, id, version string, body map[string]any) error {
	return d.send(ctx, request{version: version, method: http.MethodPut, path: "nodes/" + id + "/states/provision", body: body})
}
