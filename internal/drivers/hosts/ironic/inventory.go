package ironic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

// factKeys are the keys of a node's properties, or else its extra, that become labels.
var factKeys = []string{"cpu_arch", "cpus", "memory_mb", "local_gb", "vendor", "model", "site", "zone", "room", "row", "rack"}

// List implements backend.Inventory.
func (d *Driver) List(ctx context.Context) (_ []backend.Host, err error) {
	defer backend.Measure(ctx, "list")(&err)
	nodes, err := d.seenNodes(ctx, hostFields)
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
func (d *Driver) Get(ctx context.Context, id string) (_ backend.Host, err error) {
	defer backend.Measure(ctx, "get")(&err)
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
func (d *Driver) Health(ctx context.Context) (_ map[string]backend.Health, err error) {
	defer backend.Measure(ctx, "health")(&err)
	nodes, err := list[*node](ctx, d, versionHealth, "nodes", filterFields+healthFields+editions[0].fields)
	if errors.Is(err, errTooOld) {
		return nil, fmt.Errorf("%w: it needs Ironic's API %s", backend.ErrNoHealth, versionHealth)
	}
	if err != nil {
		return nil, err
	}
	health := make(map[string]backend.Health, len(nodes))
	for _, n := range nodes {
		if d.filter.sees(n) {
			health[n.UUID] = backend.Health{Value: n.Health, BMCLost: n.bmcLost()}
		}
	}
	return health, nil
}

// seenNodes filters here and not in Ironic, which cannot select by extra.
func (d *Driver) seenNodes(ctx context.Context, fields string) ([]*node, error) {
	d.edition.Store(0) // Ironic may have been upgraded
	nodes, err := d.listNodes(ctx, url.Values{}, filterFields+fields)
	if err == nil {
		d.fleet.Store(int64(len(nodes)))
	}
	return slices.DeleteFunc(nodes, func(n *node) bool { return !d.filter.sees(n) }), err
}

func (d *Driver) host(n *node) backend.Host {
	host := backend.Host{
		ID: n.UUID, Name: strings.TrimSuffix(n.Name, d.suffix), Type: n.ResourceClass, Facts: n.facts(), InspectedAt: n.inspectedAt(),
		Selected: d.filter.selects(n), Idle: n.State == stateAvailable, State: n.State,
		Maintenance: n.Maintenance, BMCLost: n.bmcLost(), Foreign: n.foreign(),
		Used: n.Internal.Deployed != "", Unusable: d.unusable(n), EnrolledFor: n.enrolledFor(),
	}
	for power, word := range powerStates {
		if n.Power == word {
			host.Power = power
		}
	}
	host.Signature, _ = scalar(n.Extra[signatureKey])
	if s := n.stamp(); s != nil {
		host.Stamp, host.WipeBegun, host.Rescued = &s.Owner, s.Wipe != nil, s.Rescue != nil
		if s.Deploy != nil {
			host.Serial = s.Deploy.Number
		}
		if s.Wipe != nil {
			host.Erased = s.Wipe.Erased
		}
		host.Idle = host.Idle || s.unused() && n.State == stateDeployFailed
		host.Altered = n.altered(s)
	}
	return host
}

var (
	// The others write no disk image, or start it on the provisioning network.
	deployInterfaces = []string{"direct", "autodetect", "custom-agent", "fake"}
	// The others set the switch ports themselves.
	networkInterfaces = []string{"noop", "flat"}
)

// unusable says why no instance could work on the node, if that is so.
func (d *Driver) unusable(n *node) string {
	s := n.stamp()
	deploy := n.DeployInterface
	if s != nil && deploy == "bootc" {
		deploy = "autodetect" // which it is again after cleaning
	}
	switch {
	case n.Retired:
		return "marked as retired"
	case n.DisablePowerOff && (s == nil || !s.Check.open()):
		return "that cannot be powered off"
	case n.Lessee != "" && s == nil:
		return "leased to a project"
	case !slices.Contains(networkInterfaces, n.NetworkInterface):
		return "with the unsupported network interface " + n.NetworkInterface
	case !slices.Contains(deployInterfaces, deploy):
		return "with the unsupported deploy interface " + deploy
	case n.unerasable() != "" && !d.accept.UnprovenWipe:
		return "whose wipe cannot be proven without " + consentSetting + ", as " + n.unerasable()
	}
	return ""
}

// lastDeploy changes with each deploy. Where no agent takes part, any change of state has to do.
func (n *node) lastDeploy() string { return cmp.Or(n.Internal.Deployed, n.StateSince) }

// altered says what someone else has done to the system that s has installed.
func (n *node) altered(s *stamp) string {
	if !s.installed() {
		return ""
	}
	m := s.Deploy
	// A dry run of our own leaves the node in these states.
	checking := s.Check != nil && (n.State == stateDeployFailed || n.State == stateDeploying)
	switch {
	case !n.deployed() || n.lostInstanceUUID(s):
		return "it was undeployed"
	case s.Rescue != nil && (n.inRescue() || n.Internal.Deployed == ""):
		return ""
	case n.inRescue():
		return "it was put into rescue"
	case !m.Done || strings.HasPrefix(n.State, "servic"):
		return ""
	case n.State != stateActive && !checking, m.Agent != "" && m.Agent != n.lastDeploy(), m.Adopted && m.Agent != n.Internal.Deployed:
		return "it was rebuilt"
	}
	return ""
}

func (n *node) facts() map[string]string {
	facts := map[string]string{}
	add := func(key, value string) {
		if value = resource.LabelValue(value); value != "" {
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
