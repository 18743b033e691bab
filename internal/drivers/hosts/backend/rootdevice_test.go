package backend

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestARootDeviceBecomesALastingNameAndAReinstallNeverGuesses(t *testing.T) {
	type hint = api.RootDevice
	disks := []Disk{
		{Name: "/dev/sda", Serial: "big", WWN: "0x1", Size: 4000 << 30, Rotational: true},
		{Name: "/dev/sdb", Serial: "twin", Path: ByPath + "pci-1", Model: "Fast SSD", Size: 480 << 30},
		{Name: "/dev/sdc", Serial: "twin", Path: ByPath + "pci-2", Model: "Fast SSD", Size: 480 << 30},
		{Name: "/dev/sdd", Serial: "stick", Size: 1 << 30},
	}
	for name, c := range map[string]struct {
		want      hint
		disks     []Disk
		first     hint
		reinstall bool
	}{
		"one disk fits":          {hint{MinSizeGiB: 1000}, disks, hint{WWN: "0x1"}, true},
		"two fit, and a stick":   {hint{Rotational: new(false)}, disks, hint{Name: ByPath + "pci-1"}, false},
		"part of a model":        {hint{Model: "ssd", Name: ByPath + "pci-2"}, disks, hint{Name: ByPath + "pci-2"}, true},
		"the kernel's name":      {hint{Name: "/dev/sda"}, disks, hint{WWN: "0x1"}, false},
		"a small disk by serial": {hint{Serial: "STICK"}, disks, hint{Serial: "stick"}, true},
		"the only disk":          {hint{Name: "/dev/vda"}, []Disk{{Name: "/dev/vda"}}, hint{Name: "/dev/vda"}, true},
		"uninspected, by serial": {hint{Serial: "A"}, nil, hint{Serial: "A"}, true},
		"uninspected, by size":   {hint{MinSizeGiB: 9}, nil, hint{MinSizeGiB: 9}, false},
	} {
		got, err := ChooseRoot(c.want, c.disks, false)
		assert.NoError(t, err, name)
		assert.Equal(t, c.first, got, name)
		_, err = ChooseRoot(c.want, c.disks, true)
		assert.Equal(t, c.reinstall, err == nil, name)
	}
	_, err := ChooseRoot(hint{Serial: "absent"}, disks, false)
	assert.ErrorContains(t, err, "none of the host's disks")
}
