package api

// CatalogImage is the kind Image: a disk image that instances ask for by name. Every
// tenant can use the operator's, and its own hides one of the same name.
type CatalogImage struct {
	Header
	Spec   ImageSpec `json:"spec"`
	Status Status    `json:"status,omitzero"`
}

// Common implements Object.
func (i *CatalogImage) Common() *Status { return &i.Status }

// ImageSpec can change at any time. Instances keep what it said when they asked.
type ImageSpec struct {
	// Description tells tenants what the image is.
	Description string `json:"description,omitempty"`
	// URL is http, https or oci, without credentials. The file is not compressed.
	URL string `json:"url"`
	// Checksum is a digest in hex, as HEX or sha256:HEX, or the URL of a checksum
	// file. An oci image takes none.
	Checksum string `json:"checksum,omitempty"`
	// ChecksumType is sha256, sha512 or md5. It goes only with a digest.
	ChecksumType string `json:"checksumType,omitempty"`
	// Format is the disk format, such as qcow2 or raw.
	Format string `json:"format,omitempty"`
	// Architecture is that of the hosts it runs on, such as x86_64 or aarch64.
	Architecture string `json:"architecture,omitempty"`
	// User is the account that gets the SSH keys.
	User string `json:"user,omitempty"`
	// Deprecated warns whoever asks for the image. It still works.
	Deprecated bool `json:"deprecated,omitempty"`
}

// HostType describes the hosts of the type that it is named after. Every tenant can
// read it. A type works without one.
type HostType struct {
	Header
	Spec   HostTypeSpec `json:"spec"`
	Status Status       `json:"status,omitzero"`
}

// Common implements Object.
func (t *HostType) Common() *Status { return &t.Status }

// HostTypeSpec is the operator's word. Only Architecture and RootDevice have an effect.
type HostTypeSpec struct {
	// Description tells tenants what the type is for.
	Description string `json:"description,omitempty"`
	// CPUs counts a host's logical processors.
	CPUs int `json:"cpus,omitempty"`
	// Memory is a host's, in words, such as "256 GiB".
	Memory string `json:"memory,omitempty"`
	// Disks are a host's, in words, such as "2 x 960 GB NVMe".
	Disks []string `json:"disks,omitempty"`
	// Accelerators are a host's, in words, such as "8 x H100".
	Accelerators []string `json:"accelerators,omitempty"`
	// Architecture, such as x86_64 or aarch64, refuses images for any other.
	Architecture string `json:"architecture,omitempty"`
	// RootDevice picks the root disk where neither the instance nor the host does.
	RootDevice *RootDevice `json:"rootDevice,omitempty"`
}

// RootDevice picks the disk that an image is written to. The disk must match every
// field that is set. Of several that do, the smallest is taken.
type RootDevice struct {
	// Name is a link under /dev/disk/by-path/, or a name such as /dev/sda, which
	// can be another disk's in the next boot.
	Name string `json:"name,omitempty"`
	// Serial is the disk's serial number.
	Serial string `json:"serial,omitempty"`
	// WWN is the disk's World Wide Name.
	WWN string `json:"wwn,omitempty"`
	// Model is part of the name of the disk's model.
	Model string `json:"model,omitempty"`
	// MinSizeGiB is the least size of the disk.
	MinSizeGiB int `json:"minSizeGiB,omitempty"`
	// Rotational is true for a hard disk, and false for a solid-state one.
	Rotational *bool `json:"rotational,omitempty"`
}
