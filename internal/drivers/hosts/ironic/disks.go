package ironic

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

const (
	rootDeviceKey  = "root_device"
	rootDevicePath = "/instance_info/" + rootDeviceKey
)

// disk is one that Ironic's last inspection found.
type disk struct {
	Name               string
	Path               string `json:"by_path"`
	Serial, WWN, Model string
	Size               int64
	Rotational         bool
}

func (d disk) String() string {
	if id := cmp.Or(d.Serial, d.WWN); id != "" {
		return d.Name + " (" + id + ")"
	}
	return d.Name
}

// disks gives none for a node that was never inspected.
func (d *Driver) disks(ctx context.Context, n *node) ([]disk, error) {
	var reply struct{ Inventory struct{ Disks []disk } }
	err := d.send(ctx, request{version: versionInventory, method: http.MethodGet, path: "nodes/" + n.UUID + "/inventory", reply: &reply})
	return reply.Inventory.Disks, unlessAbsent(err)
}

// rootDevice gives the hint that a first install needs if each reinstall is to hit
// the same disk, and refuses a reinstall that might not. Without a hint the agent takes
// the smallest disk, and among equals the one that the kernel happened to find first.
func (d *Driver) rootDevice(ctx context.Context, n *node, reinstall bool) (hint, error) {
	if n.fake() || filled(n.InstanceInfo[rootDeviceKey]) || filled(n.Properties[rootDeviceKey]) {
		return nil, nil
	}
	disks, err := d.candidates(ctx, n)
	if err != nil {
		return nil, err
	}
	switch count, choices := len(disks), smallest(disks); {
	// The agent's choice says nothing of where someone else has put a system.
	case len(choices) == 1 && (count == 1 || !reinstall || n.Internal.Deployed != ""):
		return nil, nil
	case reinstall:
		return nil, &backend.Failure{
			Cause:     "it is not known which of the host's disks holds the system, so a reinstall could overwrite another; ask the operator to give the host a root device hint",
			Detail:    "set the node's properties.root_device to the disk that holds the system, by its serial or wwn",
			Untouched: true,
		}
	default:
		return lastingHint(choices), nil
	}
}

// smallest gives the disks among which the agent would choose, by name.
func smallest(disks []disk) []disk {
	disks = slices.DeleteFunc(disks, func(d disk) bool { return d.Size < backend.SmallestRoot<<30 })
	slices.SortFunc(disks, func(a, b disk) int { return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Name, b.Name)) })
	if i := slices.IndexFunc(disks, func(d disk) bool { return d.Size > disks[0].Size }); i > 0 {
		return disks[:i]
	}
	return disks
}
