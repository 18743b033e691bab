package ironic

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// hint is a root device hint, as Ironic spells it.
type hint map[string]any

// hintIn is empty, and not nil, if the node's properties or instance_info have none.
func hintIn(fields map[string]json.RawMessage) hint {
	var h hint
	if json.Unmarshal(fields[rootDeviceKey], &h) != nil || h == nil {
		return hint{}
	}
	return h
}

// hintOf is nil for a zero d.
func hintOf(d api.RootDevice) hint {
	h := hint{"serial": d.Serial, "wwn": d.WWN, "name": d.Name}
	if strings.HasPrefix(d.Name, backend.ByPath) {
		h["name"], h["by_path"] = "", d.Name
	}
	if d.Model != "" {
		h["model"] = "<in> " + d.Model
	}
	if d.MinSizeGiB > 0 {
		h["size"] = fmt.Sprint(">= ", d.MinSizeGiB)
	}
	if d.Rotational != nil {
		h["rotational"] = *d.Rotational
	}
	if maps.DeleteFunc(h, func(_ string, value any) bool { return value == "" }); len(h) == 0 {
		return nil
	}
	return h
}

// rootHint gives the hint that a deploy has to put in instance_info, if any. That
// outranks the node's properties, and goes with the owner.
func (d *Driver) rootHint(ctx context.Context, n *node, s *stamp, want *api.RootDevice, reinstall bool) (hint, error) {
	given := hintIn(n.InstanceInfo)
	edited := s.installed() && len(given) == 0 && s.NodeHint != nil && !reflect.DeepEqual(s.NodeHint, hintIn(n.Properties))
	switch {
	case want != nil && reinstall && len(given) > 0 && !reflect.DeepEqual(given, hintOf(*want)):
		return nil, nil // the first install, or the operator, has named the disk
	case want == nil && !edited:
		return d.rootDevice(ctx, n, reinstall)
	case want == nil && len(s.NodeHint) > 0:
		return s.NodeHint, nil
	}
	disks, err := d.candidates(ctx, n)
	if err != nil {
		return nil, err
	}
	if want != nil {
		chosen, err := backend.ChooseRoot(*want, inspected(disks), reinstall)
		return hintOf(chosen), err
	}
	// The node had no hint at the first install. Its new one counts only if it is not known what that took.
	if choices := smallest(disks); len(choices) == 1 || slices.Contains(s.Added, rootDevicePath) {
		return lastingHint(choices), nil
	}
	return nil, nil
}

// candidates gives the disks among which the agent chooses, or none if those are not the ones that were inspected.
func (d *Driver) candidates(ctx context.Context, n *node) ([]disk, error) {
	if len(n.RAID) > 0 || n.unerasable() != "" {
		return nil, nil
	}
	return d.disks(ctx, n)
}

func inspected(disks []disk) (all []backend.Disk) {
	for _, d := range disks {
		all = append(all, backend.Disk(d))
	}
	return all
}

// lastingHint names the first disk by something that no other shares, and that no boot changes.
func lastingHint(disks []disk) hint {
	if len(disks) == 0 {
		return nil
	}
	return hintOf(backend.LastingName(backend.Disk(disks[0]), inspected(disks)))
}
