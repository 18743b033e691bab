package ironic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/metalbus/metalbus/internal/backend"
)

// factKeys are the keys of a node's properties, or else its extra, that become labels.
var factKeys = []string{"cpu_arch", "cpus", "memory_mb", "local_gb", "vendor", "model", "site", "zone", "room", "row", "rack"}

// List implements backend.Inventory.
func (d *Driver) List(ctx context.Context) ([]backend.Host, error) {
	version, fields := d.nodeFields(hostFields)
	nodes, err := d.seenNodes(ctx, version, fields)
	if err != nil {
		return nil, err
	}
	hosts := make([]backend.Host, len(nodes))
	for i, n := range nodes {
		hosts[i] = d.host(n)
	}
	return hosts, nil
}

// Get implements backend.Inventory.
func (d *Driver) Get(ctx context.Context, id string) (backend.Host, error) {
	n, err := d.read(ctx, id)
	if err != nil {
		return backend.Host{}, err
	}
	if !d.filter.sees(n) {
		return backend.Host{}, fmt.Errorf("node %s is outside the filter: %w", id, backend.ErrNotFound)
	}
	return d.host(n), nil
}

// Health implements backend.HealthSource.
func (d *Driver) Health(ctx context.Context) (map[string]backend.Health, error) {
	_, fields := d.nodeFields(healthFields)
	nodes, err := d.seenNodes(ctx, versionHealth, fields)
	if errors.Is(err, errTooOld) {
		return nil, fmt.Errorf("%w: it needs Ironic's API %s", backend.ErrNoHealth, versionHealth)
	}
	if err != nil {
		return nil, err
	}
	health := make(map[string]backend.Health, len(nodes))
	for _, n := range nodes {
		health[n.UUID] = backend.Health{Value: n.Health, BMCLost: n.bmcLost()}
	}
	return health, nil
}

// seenNodes filters here and not in Ironic, which cannot select by extra.
func (d *Driver) seenNodes(ctx context.Context, version, fields string) ([]*node, error) {
	nodes, err := list[*node](ctx, d, version, "nodes", fields)
	if err == nil {
		d.fleet.Store(int64(len(nodes)))
	}
	return slices.DeleteFunc(nodes, func(n *node) bool { return !d.filter.sees(n) }), err
}

func (d *Driver) host(n *node) backend.Host {
	host := backend.Host{
		ID: n.UUID, Name: strings.TrimSuffix(n.Name, d.suffix), Type: n.ResourceClass, Facts: n.facts(),
		Selected: d.filter.selects(n), Idle: n.State == stateAvailable, State: n.State,
		Maintenance: n.Maintenance, BMCLost: n.bmcLost(), Foreign: n.foreign(),
	}
	for power, word := range powerStates {
		if n.Power == word {
			host.Power = power
		}
	}
	if s := n.stamp(); s != nil {
		host.Stamp, host.WipeBegun, host.Signature = &s.Owner, s.Wipe != nil, s.Signature
		if s.Deploy != nil {
			host.Serial = s.Deploy.Number
		}
	}
	return host
}

func (n *node) facts() map[string]string {
	facts := map[string]string{}
	add := func(key, value string) {
		if value != "" && len(validation.IsValidLabelValue(value)) == 0 {
			facts[strings.ReplaceAll(key, "_", "-")] = value
		}
	}
	add("resource_class", n.ResourceClass)
	add("conductor_group", n.ConductorGroup)
	for _, key := range factKeys {
		value, ok := scalar(n.Properties[key])
		if !ok {
			value, _ = scalar(n.Extra[key])
		}
		add(key, value)
	}
	return facts
}
