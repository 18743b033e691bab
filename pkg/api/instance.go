package api

import "time"

// Instance is a physical server that a tenant has asked for.
type Instance struct {
	Header
	Spec   InstanceSpec   `json:"spec"`
	Status InstanceStatus `json:"status,omitzero"`
}

// Common implements Object.
func (i *Instance) Common() *Status { return &i.Status.Status }

// InstanceSpec is what the tenant wants of an instance.
type InstanceSpec struct {
	// HostType is the class of host to run on. It cannot change.
	HostType string `json:"hostType,omitempty"`
	// Adopt takes over a server as it runs. Only the operator can set it, and only
	// on a new instance. An update that omits it keeps it.
	Adopt *Adoption `json:"adopt,omitempty"`
	// HostSelector lists labels that the host must have. It cannot change once the
	// instance has a host.
	HostSelector map[string]string `json:"hostSelector,omitempty"`
	// Image is written to the root disk. A change needs a raised reinstallTrigger.
	Image *Image `json:"image,omitempty"`
	// RootDevice picks the root disk, in place of the host's or the type's choice.
	// It cannot change once the instance has a host.
	RootDevice *RootDevice `json:"rootDevice,omitempty"`
	// Template is empty, "noop" to boot the host without writing an image, or one
	// that the operator allows, which runs as a job after any image is written.
	Template string `json:"template,omitempty"`
	// TemplateParameters are handed to the template's job.
	TemplateParameters map[string]string `json:"templateParameters,omitempty"`
	// SSHKeys are OpenSSH public keys, delivered on the config drive.
	SSHKeys []string `json:"sshKeys,omitempty"`
	// UserData reaches cloud-init byte for byte. It is never read back.
	UserData string `json:"userData,omitempty"`
	// UserDataDigest stands for the stored user data, in events and requests.
	UserDataDigest string `json:"userDataDigest,omitempty"`
	// UserDataSecret takes the user data from a Secret, as it is when the image
	// is written.
	UserDataSecret *SecretKeyRef `json:"userDataSecret,omitempty"`
	// NetworkData is the text of an OpenStack network_data.json. It is never
	// read back.
	NetworkData string `json:"networkData,omitempty"`
	// NetworkDataDigest stands for the stored network data.
	NetworkDataDigest string `json:"networkDataDigest,omitempty"`
	// NetworkDataSecret takes the network data from a Secret.
	NetworkDataSecret *SecretKeyRef `json:"networkDataSecret,omitempty"`
	// NetworkAttachments default to one on the subnet "default". They can be added
	// and removed while the instance runs.
	NetworkAttachments []NetworkAttachment `json:"networkAttachments,omitempty"`
	// AutoExternalIP gives the instance an external address that is deleted
	// with it, or when this is turned off. An update that omits it while it is on is
	// refused, unless it gives metadata.generation.
	AutoExternalIP bool `json:"autoExternalIP,omitempty"`
	// RunStrategy is Always by default. An update that omits it keeps it.
	RunStrategy RunStrategy `json:"runStrategy,omitempty"`
	// RestartTrigger shuts the system down and starts it again when it is raised.
	RestartTrigger int64 `json:"restartTrigger,omitempty"`
	// ReinstallTrigger rewrites the root disk when it is raised.
	ReinstallTrigger int64 `json:"reinstallTrigger,omitempty"`
	// ReplaceTrigger, when raised, hands the host back as faulty, and installs the
	// image on another. The addresses stay, and all disks are lost.
	ReplaceTrigger int64 `json:"replaceTrigger,omitempty"`
	// ForceOffTrigger, when raised, cuts the power without waiting for a shutdown
	// in the stop, restart or reinstall that is asked with it or is under way.
	ForceOffTrigger int64 `json:"forceOffTrigger,omitempty"`
	// Rescue boots a rescue system in place of the disk's, on the same addresses. The
	// disks stay as they are. An update that omits it keeps it.
	Rescue *bool `json:"rescue,omitempty"`
	// RescueKeys are OpenSSH public keys that a rescue system lets in, in place of
	// sshKeys, from its next start. They are dropped when the rescue ends.
	RescueKeys []string `json:"rescueKeys,omitempty"`
	// ExpiresAt is when the instance is deleted. An update that omits it keeps it.
	ExpiresAt *time.Time `json:"expiresAt,omitempty"`
	// DeletionProtection refuses deletion, reinstall and replacement, and calls off
	// one that has not begun. An update that omits it keeps it.
	DeletionProtection *bool `json:"deletionProtection,omitempty"`
	// AllowReplace lets a health policy move the instance to another host,
	// which loses its disks.
	AllowReplace bool `json:"allowReplace,omitempty"`
}

// TemplateNoop is the template that writes no image.
const TemplateNoop = "noop"

// Image is the disk image of an instance. Give either its name or its URL.
type Image struct {
	// Name is that of an Image in the catalogue. Metalbus fills in the other fields
	// from it, and keeps them until a reinstall gives only a name again.
	Name string `json:"name,omitempty"`
	// Tenant says whose Image it was. It is fleet for the operator's.
	Tenant string `json:"tenant,omitempty"`
	// URL is http, https or oci, without credentials. The file is not compressed.
	URL string `json:"url,omitempty"`
	// Checksum is a digest in hex, as HEX or sha256:HEX, or the URL of a checksum
	// file. An oci image takes none.
	Checksum string `json:"checksum,omitempty"`
	// ChecksumType is sha256, sha512 or md5. It goes only with a digest, whose
	// length implies it.
	ChecksumType string `json:"checksumType,omitempty"`
	// Format is the disk format, such as qcow2 or raw.
	Format string `json:"format,omitempty"`
	// Architecture, such as x86_64 or aarch64, keeps the image off other hosts.
	Architecture string `json:"architecture,omitempty"`
	// User is the account that `metalbus ssh` logs in as.
	User string `json:"user,omitempty"`
}

// RunStrategy is whether an instance should be powered on.
type RunStrategy string

// The values of RunStrategy.
const (
	RunAlways RunStrategy = "Always"
	RunHalted RunStrategy = "Halted"
)
