package resource

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// ReasonInspectionFailed is why a host is quarantined that could not be inspected.
const ReasonInspectionFailed = "InspectionFailed"

// NewToBackend is true of a host that Metalbus is adding to the back end, and that
// has been neither erased nor adopted yet. Its disks may hold anything.
func NewToBackend(h *api.Host) bool {
	switch s := &h.Status; s.Stage {
	case api.StageRegistering, api.StageVerifying, api.StageToErase:
		return true
	case api.StageToAdopt:
		return s.Enrolment == nil || !s.Enrolment.Found
	case "":
		return s.ExternalID == "" && h.Spec.Enrol != ""
	}
	return false
}

// AwaitsAdoption is true of a host that must be left running as it is. That holds
// from the request on, before the inventory service has seen it.
func AwaitsAdoption(h *api.Host) bool {
	e := h.Status.Enrolment
	return h.Status.Stage == api.StageToAdopt || h.Spec.Enrol == api.EnrolAdopt && (e == nil || e.As != api.EnrolAdopt)
}

// Enrolling is true until a host's enrolment is complete.
func Enrolling(h *api.Host) bool { return NewToBackend(h) || AwaitsAdoption(h) }

// Digest is a short stand-in for plain data.
func Digest(parts ...any) string {
	text, _ := json.Marshal(parts) // it cannot fail on such
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// IdentityDigest stands for what tells a host with a spec.bmc from other servers.
func IdentityDigest(h *api.Host) string { return Digest(h.Spec.BMC.Address, h.Spec.Ports) }

// ErasesToEnrol is true of a new server that is to be erased. It is false while the
// back end has yet to hear of a corrected address or port: the old one may be another server's.
func ErasesToEnrol(h *api.Host) bool {
	s := &h.Status
	return s.Stage == api.StageToErase && s.Enrolment.Digest == IdentityDigest(h) && !AwaitsAdoption(h)
}

// Leaving is true of a host that is being taken out of the back end, or has been.
func Leaving(h *api.Host) bool {
	return h.Status.Stage == api.StageRemoving || h.Status.Stage == api.StageRetired || Deleting(h)
}

// FinallyErased is true of a free host that has been wiped for its retirement.
func FinallyErased(h *api.Host) bool {
	s := &h.Status
	return s.Owner == nil && s.Quarantine == nil && !s.Used && !InspectionDue(h) && s.LastWipe != nil && s.LastWipe.Final
}

// InspectionOf gives a copy of the host's status.inspection, which may be empty.
func InspectionOf(h *api.Host) api.Inspection {
	return *cmp.Or(h.Status.Inspection, &api.Inspection{})
}

// InspectionDue is true of a host that is to be inspected before an instance gets it.
func InspectionDue(h *api.Host) bool {
	last := InspectionOf(h)
	return last.Due || h.Spec.InspectTrigger > last.Trigger
}

// AskInspection makes an inspection due.
func AskInspection(h *api.Host) {
	next := InspectionOf(h)
	next.Due, h.Status.Inspection = true, &next
}

// BMCSecretRefs gives the user name and the password of the host's BMC, if it has
// one. A retired host needs them no more.
func BMCSecretRefs(h *api.Host) []api.SecretKeyRef {
	if h.Spec.BMC == nil || h.Status.Stage == api.StageRetired {
		return nil
	}
	name := h.Spec.BMC.CredentialsSecret
	return []api.SecretKeyRef{{Name: name, Key: api.BMCUsernameKey}, {Name: name, Key: api.BMCPasswordKey}}
}

// WithStatedPorts lays what the operator states over the back end's ports, by MAC address.
func WithStatedPorts(found []api.Interface, stated []api.HostPort) []api.Interface {
	if len(stated) == 0 {
		return found
	}
	ports := slices.Clone(found)
	for _, says := range stated {
		if !slices.ContainsFunc(found, func(p api.Interface) bool { return p.MAC == says.MAC }) {
			ports = append(ports, api.Interface{MAC: says.MAC, Name: "enx" + strings.ReplaceAll(says.MAC, ":", "")})
		}
	}
	marksBoot := slices.ContainsFunc(stated, func(p api.HostPort) bool { return p.Provisioning })
	for i := range ports {
		port, says := &ports[i], api.HostPort{}
		if at := slices.IndexFunc(stated, func(p api.HostPort) bool { return p.MAC == port.MAC }); at >= 0 {
			says = stated[at]
		}
		port.Name, port.Bond, port.SwitchPort = cmp.Or(says.Name, port.Name), cmp.Or(says.Bond, port.Bond), cmp.Or(says.SwitchPort, port.SwitchPort)
		if id, err := net.ParseMAC(says.Switch); err == nil && id.String() != port.SwitchID {
			port.SwitchID, port.SwitchName = id.String(), ""
		} else if err != nil && says.Switch != "" && says.Switch != port.SwitchName {
			port.SwitchID, port.SwitchName = "", says.Switch
		}
		if marksBoot {
			port.Provisioning = says.Provisioning
		}
	}
	slices.SortStableFunc(ports, func(a, b api.Interface) int { return strings.Compare(a.Name, b.Name) })
	return ports
}
