package resource

import (
	"cmp"

	"github.com/metalbus/metalbus/pkg/api"
)

// kernelNames has the architectures that Debian and registries call otherwise than Linux does.
var kernelNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64el": "ppc64le"}

// Architecture spells an architecture as Linux does.
func Architecture(name string) string { return cmp.Or(kernelNames[name], name) }

// ArchitectureOf is empty for a host whose architecture is not known.
func ArchitectureOf(h *api.Host) string {
	return Architecture(h.Metadata.Labels["metalbus.io/cpu-arch"])
}

// Runs reports whether a host of one architecture may run an image of another. Either may be unknown.
func Runs(host, image string) bool { return host == "" || image == "" || host == image }
