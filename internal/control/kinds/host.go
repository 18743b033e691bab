package kinds

import (
	"strconv"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.Host]{
	Scope:            Operator,
	Example:          `{enrol: erase, hostType: small, bmc: {address: "redfish://127.0.0.1:8443", credentialsSecret: bmc}, ports: [{mac: "52:54:00:12:34:56"}]}`,
	Validate:         (*Review).host,
	ValidateDeletion: (*Review).hostDeletion,
	SecretRefs:       resource.BMCSecretRefs,
	DiscoveredLabels: true,
	Columns: func(h *api.Host) []Column {
		return []Column{
			{"Type", h.Status.HostType}, {"Health", h.Status.Health},
			{"Cordoned", strconv.FormatBool(resource.IsSet(h.Spec.Cordoned))}, {"Owner", Owner(h.Status.Owner)},
			{"Reserved", Owner(h.Status.Reservation)},
		}
	},
})

func (r *Review) host(next, stored *api.Host) {
	if stored == nil {
		stored = &api.Host{}
	}
	r.enrolment(&next.Spec, stored)
	r.maintenance(&next.Spec.Maintenance, stored.Spec.Maintenance)
	keepFlag(&next.Spec.Cordoned, stored.Spec.Cordoned)
	r.trigger("spec.acceptTrigger", &next.Spec.AcceptTrigger, stored.Spec.AcceptTrigger)
	r.trigger("spec.recoverTrigger", &next.Spec.RecoverTrigger, stored.Spec.RecoverTrigger)
	if next.Spec.RecoverTrigger > stored.Spec.RecoverTrigger && next.Spec.Maintenance != nil {
		r.Add("spec.recoverTrigger", events.CodeConflict, "a host with a maintenance is not wiped: `metalbus host restore` comes first")
	}
	r.trigger("spec.resumeTrigger", &next.Spec.ResumeTrigger, stored.Spec.ResumeTrigger)
	r.hostRootDevice(&next.Spec.RootDevice, stored.Spec.RootDevice)
}
