// Package jobnet is the network manager `jobs`, which leaves all work to the
// site's playbooks. A repeated call launches nothing, so it mends no drift.
package jobnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// Settings say what the playbooks do.
type Settings struct {
	// VLANs, if set, are given to subnets.
	VLANs fabric.VLANRange `json:"vlans,omitzero"`
	// Enforcement is where they apply security groups. It is None by default.
	Enforcement fabric.Enforcement `json:"enforcement,omitempty"`
	// SiteAddresses is true if the site's DHCP server picks the addresses.
	SiteAddresses bool `json:"siteAddresses,omitempty"`
	// LeaseInterval is the pause between queries while a lease is awaited. It is 15 s by default.
	LeaseInterval api.Duration `json:"leaseInterval,omitempty"`
}

// Driver is the manager. Its state is in the event log.
type Driver struct {
	settings Settings
	name     string
	tracker  *jobs.Tracker
}

var _ interface {
	fabric.Networks
	fabric.Ports
	fabric.Segments
	fabric.Translations
	fabric.Groups
	fabric.PacedLeaseReader
	jobs.User
} = (*Driver)(nil)

// New checks the settings. It contacts nothing.
func New(s Settings, _ *zap.Logger) (*Driver, error) {
	if err := s.VLANs.Check(); err != nil && s.VLANs != (fabric.VLANRange{}) {
		return nil, fmt.Errorf("vlans: %w", err)
	}
	s.Enforcement = cmp.Or(s.Enforcement, fabric.Nowhere)
	if !slices.Contains([]fabric.Enforcement{fabric.AtPort, fabric.AtGateway, fabric.Nowhere}, s.Enforcement) {
		return nil, fmt.Errorf("enforcement: %q is unknown (there are: Port, Gateway, None)", s.Enforcement)
	}
	if s.LeaseInterval < 0 {
		return nil, errors.New("leaseInterval: must not be negative")
	}
	return &Driver{settings: s}, nil
}

// UseJobs implements jobs.User.
func (d *Driver) UseJobs(manager string, t *jobs.Tracker) error {
	if t == nil {
		return jobs.ErrNoRunner
	}
	d.name, d.tracker = manager, t
	return nil
}

// Actions implements jobs.User.
func (d *Driver) Actions() []string {
	actions := []string{
		jobs.CreateNetwork, jobs.DeleteNetwork, jobs.CreateSubnet, jobs.DeleteSubnet, jobs.CreateGroup, jobs.DeleteGroup,
		jobs.CreateNAT, jobs.DeleteNAT, jobs.CreateAttachment, jobs.DeleteAttachment, jobs.QueryLeases,
	}
	if d.settings.VLANs.Last > 0 {
		actions = append(actions, jobs.QueryVLANs)
	}
	return actions
}

func (d *Driver) run(ctx context.Context, intent jobs.Intent, action string, key jobs.Key, inputs Inputs) error {
	inputs.Manager = d.name
	return d.tracker.Run(ctx, jobs.Job{Key: key, Template: d.tracker.Template(action), Intent: intent, Inputs: inputs, Confirms: true})
}

// A uid is unique among all kinds, but a subnet may have two managers.
func (d *Driver) ensure(ctx context.Context, action, id string, inputs Inputs) error {
	return d.run(ctx, jobs.Apply, action, jobs.KeyOf(d.name, id), inputs)
}

func (d *Driver) remove(ctx context.Context, action, id string) error {
	return d.run(ctx, jobs.Remove, action, jobs.KeyOf(d.name, id), Inputs{})
}

// EnsureNetwork implements fabric.Networks.
func (d *Driver) EnsureNetwork(ctx context.Context, n fabric.Network) error {
	return d.ensure(ctx, jobs.CreateNetwork, n.ID, Inputs{Network: new(networkOf(n))})
}

// RemoveNetwork implements fabric.Networks.
func (d *Driver) RemoveNetwork(ctx context.Context, id string) error {
	return d.remove(ctx, jobs.DeleteNetwork, id)
}

// EnsureSubnet implements fabric.Networks.
func (d *Driver) EnsureSubnet(ctx context.Context, s fabric.Subnet) error {
	return d.ensure(ctx, jobs.CreateSubnet, s.ID, Inputs{Subnet: new(subnetOf(s))})
}

// RemoveSubnet implements fabric.Networks.
func (d *Driver) RemoveSubnet(ctx context.Context, s fabric.Subnet) error {
	return d.remove(ctx, jobs.DeleteSubnet, s.ID)
}

// EnsureGroup implements fabric.Groups.
func (d *Driver) EnsureGroup(ctx context.Context, g fabric.Group) error {
	group := Group{ID: g.ID, Network: networkOf(g.Network), Ingress: rulesOf(g.Ingress), Egress: rulesOf(g.Egress)}
	return d.ensure(ctx, jobs.CreateGroup, g.ID, Inputs{Group: &group})
}

// RemoveGroup implements fabric.Groups.
func (d *Driver) RemoveGroup(ctx context.Context, g fabric.Group) error {
	return d.remove(ctx, jobs.DeleteGroup, g.ID)
}

// EnsureTranslation implements fabric.Translations.
func (d *Driver) EnsureTranslation(ctx context.Context, t fabric.Translation) error {
	return d.ensure(ctx, jobs.CreateNAT, t.ID, Inputs{NAT: &NAT{ID: t.ID, Network: networkOf(t.Network), External: t.External, Target: t.Target}})
}

// RemoveTranslation implements fabric.Translations.
func (d *Driver) RemoveTranslation(ctx context.Context, id string) error {
	return d.remove(ctx, jobs.DeleteNAT, id)
}

// Wire implements fabric.Ports. One job sets all of a host's ports.
func (d *Driver) Wire(ctx context.Context, w fabric.Wiring) error {
	intent, action := jobs.Withdraw, jobs.DeleteAttachment
	for _, port := range w.Links {
		if port.Untagged() == nil {
			continue
		}
		// Its VLAN may have gone to another tenant since the backup.
		if id := port.Untagged().Subnet.ID; d.tracker.FromBackup(jobs.KeyOf(d.name, id)) {
			return fmt.Errorf("the job that creates subnet %s has not succeeded since the restore", id)
		}
		intent, action = jobs.Apply, jobs.CreateAttachment
	}
	return d.run(ctx, intent, action, jobs.KeyOf(d.name, "host", w.Host), Inputs{Host: hostOf(w)})
}

// Traits implements fabric.Ports.
func (d *Driver) Traits() fabric.Traits {
	return fabric.Traits{Enforcement: d.settings.Enforcement, Isolates: true, SiteAddresses: d.settings.SiteAddresses}
}

// SegmentRange implements fabric.Segments.
func (d *Driver) SegmentRange() (first, last int) {
	return d.settings.VLANs.First, d.settings.VLANs.Last
}

func ask[T any](ctx context.Context, d *Driver, action, artifact string, check func(T) error) (T, error) {
	return jobs.Ask(ctx, d.tracker, jobs.Query[T]{
		Key: jobs.KeyOf(d.name, action), Template: d.tracker.Template(action), Inputs: Inputs{Manager: d.name}, Artifact: artifact, Check: check,
	})
}

// SegmentsInUse implements fabric.Segments.
func (d *Driver) SegmentsInUse(ctx context.Context) (map[int]bool, error) {
	vlans, err := ask[[]int](ctx, d, jobs.QueryVLANs, "vlans", nil)
	used := map[int]bool{}
	for _, vlan := range vlans {
		used[vlan] = true
	}
	return used, err
}

// Leases implements fabric.LeaseReader.
func (d *Driver) Leases(ctx context.Context) ([]fabric.Lease, error) {
	found, err := ask(ctx, d, jobs.QueryLeases, "leases", checkLeases)
	var leases []fabric.Lease
	for _, l := range found {
		leases = append(leases, fabric.Lease{MAC: l.MAC, Address: l.Address, Mark: fmt.Sprint(l.Mark)})
	}
	return leases, err
}

// maxMark keeps a Host's event, which lists the marks of old leases, small.
const maxMark = 256

// checkLeases leaves the address's text to ip-discovery, which tells the one
// instance that it concerns.
func checkLeases(leases []Lease) error {
	for i, l := range leases {
		if _, err := net.ParseMAC(l.MAC); err != nil || l.Address == "" || l.Mark == nil || l.Mark == "" {
			return fmt.Errorf("item %d needs a mac_address, an ip_address and a mark", i)
		}
		if len(fmt.Sprint(l.Mark)) > maxMark {
			return fmt.Errorf("item %d has a mark of more than %d bytes", i, maxMark)
		}
	}
	return nil
}

// LeaseInterval implements fabric.PacedLeaseReader.
func (d *Driver) LeaseInterval() time.Duration {
	return cmp.Or(time.Duration(d.settings.LeaseInterval), 15*time.Second)
}
