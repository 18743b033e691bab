package findings

import (
	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// enrolmentRemedies has the waits of an enrolment or a retirement that only the operator can end.
var enrolmentRemedies = map[string]string{
	backend.ReasonWrongPassword:  "put the right login in the host's Secret; to spare the account a lockout, the same one is tried only every 15 minutes",
	backend.ReasonBadCertificate: "give the BMC's CA in spec.bmc.caBundle and to the back end, or set spec.bmc.insecure",
	backend.ReasonBMCUnreachable: "check spec.bmc.address, and the BMC's power and network",
	backend.ReasonDuplicate:      "correct this host's BMC address and ports, or delete this Host if it is the same server",
	backend.ReasonRefused:        "change the host's spec, or the back end's set-up",
	resource.ReasonBackendError:  "the inventory service's log has the back end's answer",
	"SecretMissing":              "create the Secret in fleet, with the keys username and password",
	"AwaitingAdoption":           "give it to a tenant with `metalbus host adopt`, or have `metalbus host recover` erase it",
	"AwaitingRestore":            "end its maintenance with `metalbus host restore`",
	"HostUnavailable":            "make it free in the back end",
}

// blockedEnrolment is also for a retirement, and for a new login that is not accepted.
func blockedEnrolment(h *api.Host) *events.Finding {
	enrolment := "its enrolment waits: "
	if !resource.Enrolling(h) && !resource.Deleting(h) {
		enrolment = "its spec.bmc does not work: "
	}
	for _, step := range [][2]string{{api.ConditionRetired, "its retirement waits: "}, {api.ConditionEnrolled, enrolment}} {
		if c := h.Status.Condition(step[0]); c.Status == api.False && enrolmentRemedies[c.Reason] != "" {
			return ofCondition(c, step[1]+c.Message, enrolmentRemedies[c.Reason])
		}
	}
	return nil
}

// uninspected is for a host that goes into service with nothing known of its hardware.
func uninspected(h *api.Host) *events.Finding {
	c := h.Status.Condition(api.ConditionInspected)
	if c.Status != api.False || h.Status.Quarantine != nil || resource.InspectionDue(h) || resource.Leaving(h) {
		return nil
	}
	f := ofCondition(c, "its hardware was not inspected: "+c.Message, "make inspection work in the back end, and ask again")
	f.Action = hostCommand("inspect", h)
	return f
}
