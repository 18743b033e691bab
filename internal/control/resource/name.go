package resource

import "regexp"

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// IsName reports whether name is a DNS label, and so is safe in a subject.
func IsName(name string) bool { return dnsLabel.MatchString(name) }
