package backend

import (
	"cmp"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// ByPath opens the names that stay with a disk's slot from boot to boot.
	ByPath = "/dev/disk/by-path/"
	// SmallestRoot is the size in GiB below which a disk is taken only if it is asked for.
	SmallestRoot = 4
)

// Disk is one that an inspection found.
type Disk struct {
	// Name is the kernel's in that boot, and Path is under ByPath.
	Name, Path         string
	Serial, WWN, Model string
	Size               int64
	Rotational         bool
}

// ChooseRoot turns want into the hint for a deploy. Where the disks are known, that names
// one of them in a way that no boot changes. The caller keeps such a hint for each
// reinstall. Without one, a reinstall is refused unless want can mean only one disk.
func ChooseRoot(want api.RootDevice, disks []Disk, reinstall bool) (api.RootDevice, error) {
	fitting := slices.DeleteFunc(slices.Clone(disks), func(d Disk) bool { return !d.fits(want) })
	slices.SortFunc(fitting, func(a, b Disk) int { return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Name, b.Name)) })
	sure := len(disks) == 0 && Lasting(want) || len(fitting) == 1 && (want.Name == "" || Lasting(want) || len(disks) == 1)
	switch {
	case len(disks) > 0 && len(fitting) == 0:
		return want, &Failure{
			Cause:  "none of the host's disks matches the rootDevice",
			Detail: "no disk that the last inspection found matches the instance's status.install.rootDevice", Untouched: true,
		}
	case reinstall && !sure:
		return want, &Failure{
			Cause:  "it is not known which disk the rootDevice found at the first install, so a reinstall could overwrite another; ask the operator to name the disk",
			Detail: "set the serial or wwn of the disk that holds the system in the node's instance_info.root_device, or the BareMetalHost's spec.rootDeviceHints", Untouched: true,
		}
	case len(disks) == 0:
		return want, nil
	}
	return cmp.Or(LastingName(fitting[0], disks), want), nil
}

// Lasting reports whether a hint finds the same disk in every boot.
func Lasting(hint api.RootDevice) bool {
	return hint.Serial != "" || hint.WWN != "" || strings.HasPrefix(hint.Name, ByPath)
}

// LastingName names one of the disks by something that no other shares, and that no
// boot changes. It is zero if there is no such thing.
func LastingName(d Disk, all []Disk) api.RootDevice {
	for _, name := range []api.RootDevice{{WWN: d.WWN}, {Serial: d.Serial}, {Name: d.Path}} {
		if Lasting(name) && !slices.ContainsFunc(all, func(other Disk) bool { return other != d && other.fits(name) }) {
			return name
		}
	}
	return api.RootDevice{}
}

// fits ignores letter case, as the agent does.
func (d Disk) fits(want api.RootDevice) bool {
	is := func(wanted, has string) bool { return wanted == "" || strings.EqualFold(wanted, has) }
	least := want.MinSizeGiB
	if least == 0 && want.Name == "" && !Lasting(want) {
		least = SmallestRoot
	}
	return (is(want.Name, d.Name) || is(want.Name, d.Path)) && is(want.Serial, d.Serial) && is(want.WWN, d.WWN) &&
		strings.Contains(strings.ToLower(d.Model), strings.ToLower(want.Model)) &&
		d.Size >= int64(least)<<30 && (want.Rotational == nil || *want.Rotational == d.Rotational)
}
