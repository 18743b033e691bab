package resource

import (
	"regexp"
	"strings"
)

var (
	dnsLabel   = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	notInLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

// IsName reports whether name is a DNS label, and so is safe in a subject.
func IsName(name string) bool { return dnsLabel.MatchString(name) }

// NameLike makes text a DNS label of at most length characters, or else empty.
func NameLike(text string, length int) string {
	name := strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(text), "-"), "-")
	return strings.TrimRight(name[:min(len(name), length)], "-")
}

// HostTypeName names the HostType that describes a type: baremetal-small for baremetal.small.
func HostTypeName(hostType string) string {
	if IsName(hostType) {
		return hostType
	}
	return NameLike(hostType, 63)
}
