package kinds

import (
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.Hardware]{
	Scope:    Operator,
	Example:  "{}",
	Validate: func(*Review, *api.Hardware, *api.Hardware) {},
	MayCreate: func(r *Review) bool {
		r.Add("metadata.name", events.CodeNotFound, "%s does not exist; it is found by `metalbus host inspect`, and cannot be created", r.Target)
		return false
	},
	ValidateDeletion: func(r *Review, _ *api.Hardware) {
		r.Add("kind", events.CodeForbidden, "a host's hardware is deleted only with the host")
	},
	SharedThrough: func(others Catalog, hw *api.Hardware, tenant string) bool {
		h, known := others.Lookup(resource.KeyFor[*api.Host](api.Fleet, hw.Metadata.Name)).(*api.Host)
		return known && h.Metadata.UID == hw.Status.HostUID && h.Status.Owner != nil && h.Status.Owner.Tenant == tenant
	},
	Redact: func(hw *api.Hardware) {
		hw.Metadata.Labels, hw.Status.Expected, hw.Status.Changes, hw.Status.ReadTrigger = nil, nil, nil, 0
		for i := range hw.Status.NICs {
			hw.Status.NICs[i].Neighbour = api.Neighbour{}
		}
	},
	Columns: func(hw *api.Hardware) []Column {
		p := &hw.Status.Parts
		var bytes int64
		for _, disk := range p.Disks {
			bytes += disk.SizeBytes
		}
		return []Column{
			{"Model", p.System.Model}, {"Serial", p.System.Serial}, {"CPUs", strconv.Itoa(p.CPUs.Count)},
			{"Memory", humanize.IBytes(uint64(p.Memory.SizeMiB) << 20)},
			{"Disks", fmt.Sprintf("%d (%s)", len(p.Disks), humanize.Bytes(uint64(bytes)))},
			{"Accelerators", strconv.Itoa(len(p.Accelerators))},
		}
	},
})
