package kinds

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	maxHostPorts     = 64
	maxCABundleBytes = 16 << 10
)

// enrolment checks what takes a host into the fleet and out of it. stored is empty for a new host.
func (r *Review) enrolment(next *api.HostSpec, stored *api.Host) {
	was, given := &stored.Spec, r.Given.Object("spec")
	next.Enrol, next.HostType = cmp.Or(next.Enrol, was.Enrol), cmp.Or(next.HostType, was.HostType)
	if next.BMC == nil && !given.IsNull("bmc") {
		next.BMC = was.BMC
	}
	if next.Ports == nil && !given.IsNull("ports") {
		next.Ports = was.Ports
	} else {
		r.hostPorts(next.Ports)
	}
	// An inspection may leave a node with no port to boot from, so one of Metalbus's own has it stated.
	registers := stored.Status.ExternalID == "" || stored.Status.Enrolment != nil && !stored.Status.Enrolment.Found
	if registers && len(next.Ports) > 0 && !slices.ContainsFunc(next.Ports, func(p api.HostPort) bool { return p.Provisioning }) {
		next.Ports = slices.Clone(next.Ports)
		next.Ports[0].Provisioning = true
	}
	if len(content.IsLabelValue(next.HostType)) > 0 {
		r.Add("spec.hostType", events.CodeInvalid, "must be at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end")
	}
	r.trigger("spec.inspectTrigger", &next.InspectTrigger, was.InspectTrigger)
	if keepFlag(&next.Retired, was.Retired); resource.Leaving(stored) && resource.IsSet(was.Retired) && !resource.IsSet(next.Retired) {
		r.Add("spec.retired", events.CodeImmutable, "the host has left the back end: to enrol it anew, delete %s and create it again", r.Target)
	}

	switch {
	case r.Stored == nil && next.Enrol == "":
		r.Add("spec.enrol", events.CodeRequired, "%s does not exist; to enrol it, say erase, which erases every disk, or adopt, which leaves it running", r.Target)
		return
	case next.Enrol != "":
		oneOf(r, "spec.enrol", next.Enrol, api.EnrolErase, api.EnrolAdopt)
	}
	switch {
	case was.Enrol != api.EnrolAdopt || next.Enrol != api.EnrolErase:
	case stored.Status.ExternalID == "":
		r.Add("spec.enrol", events.CodeImmutable, "is adopt, so the server may run a system; to erase it all the same, delete %s and create it again", r.Target)
	default:
		r.Add("spec.enrol", events.CodeImmutable, "the back end has this server already, so enrolling does not erase it; `metalbus host recover %s` erases one that awaits adoption", r.Name)
	}
	if r.Stored == nil {
		r.required("spec.hostType", next.HostType)
	}
	if next.BMC == nil && next.Enrol != "" {
		r.Add("spec.bmc", events.CodeRequired, "is required with spec.enrol")
	} else if next.BMC != nil && r.bmc(next.BMC).IPMI && stored.Status.ExternalID == "" && len(next.Ports) == 0 {
		r.Add("spec.ports", events.CodeRequired, "needs the port that the host boots from, since IPMI does not tell its MAC address")
	}
}

func (r *Review) bmc(bmc *api.BMC) resource.BMCAddress {
	address, err := resource.ParseBMCAddress(bmc.Address)
	if r.text("spec.bmc.address", bmc.Address, 512); r.required("spec.bmc.address", bmc.Address) && err != nil {
		r.Add("spec.bmc.address", events.CodeInvalid, "%s", err)
	}
	r.name("spec.bmc.credentialsSecret", bmc.CredentialsSecret)
	switch {
	case bmc.CABundle == "":
	case len(bmc.CABundle) > maxCABundleBytes:
		r.Add("spec.bmc.caBundle", events.CodeTooLarge, "is longer than %d bytes", maxCABundleBytes)
	case strings.Contains(bmc.CABundle, "PRIVATE KEY") || !x509.NewCertPool().AppendCertsFromPEM([]byte(bmc.CABundle)):
		r.Add("spec.bmc.caBundle", events.CodeInvalid, "must hold PEM certificates, and no private key")
	case bmc.Insecure:
		r.Add("spec.bmc.insecure", events.CodeInvalid, "cannot be combined with caBundle: give one of them")
	}
	return address
}

// hostPorts also gives each MAC address its one spelling.
func (r *Review) hostPorts(ports []api.HostPort) {
	if !r.atMost("spec.ports", len(ports), maxHostPorts) {
		return
	}
	seen := map[[2]string]bool{}
	for i := range ports {
		port, field := &ports[i], fmt.Sprintf("spec.ports[%d].", i)
		if mac, err := net.ParseMAC(port.MAC); err == nil && len(mac) == 6 && mac[0]&1 == 0 && mac.String() != "00:00:00:00:00:00" {
			port.MAC = mac.String()
		} else if r.required(field+"mac", port.MAC) {
			r.Add(field+"mac", events.CodeInvalid, "must be a network card's MAC address, such as 52:54:00:12:34:56")
		}
		r.text(field+"name", port.Name, 63)
		r.text(field+"bond", port.Bond, 63)
		r.text(field+"switch", port.Switch, 255)
		r.text(field+"switchPort", port.SwitchPort, 255)
		once := func(name, value string) {
			if key := [2]string{name, value}; seen[key] {
				r.Add(field+name, events.CodeInvalid, "is that of an earlier port")
			} else {
				seen[key] = value != ""
			}
		}
		once("mac", port.MAC)
		once("name", port.Name)
		if port.SwitchPort != "" {
			once("switchPort", port.Switch+" "+port.SwitchPort)
		} else if port.Switch != "" {
			r.Add(field+"switchPort", events.CodeRequired, "is required with switch")
		}
	}
}

// maintenance keeps the stored one if spec.maintenance is omitted; null ends it.
func (r *Review) maintenance(next **api.Maintenance, stored *api.Maintenance) {
	m := *next
	if m == nil {
		if !r.Given.Object("spec").IsNull("maintenance") {
			*next = stored
		}
		return
	}
	r.required("spec.maintenance.reason", m.Reason)
	r.text("spec.maintenance.reason", m.Reason, 255)
	if m.StartsAt != nil {
		if m.StartsAt = new(m.StartsAt.UTC()); m.StartsAt.Year() < 1 || m.StartsAt.Year() > 9999 {
			r.Add("spec.maintenance.startsAt", events.CodeInvalid, "must be in the years 1 to 9999")
		}
	}
}

// hostDeletion allows it for a retired host, and for an enrolment that has not touched the server.
func (r *Review) hostDeletion(h *api.Host) {
	if h == nil || resource.Deleting(h) || h.Status.Stage == api.StageRetired {
		return
	}
	if s := &h.Status; !resource.NewToBackend(h) || s.Owner != nil || s.Wiring != nil || s.Quarantine != nil {
		r.Add("kind", events.CodeForbidden, "a host in the fleet cannot be deleted: cordon it, or retire it first")
	}
}
