package kinds

import (
	"strconv"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.Host]{
	Scope:    Operator,
	Example:  "{cordoned: true}",
	Validate: (*Review).host,
	MayCreate: func(r *Review) bool {
		r.Add("metadata.name", events.CodeNotFound, "%s does not exist; hosts are found in the back end and cannot be created", r.Target)
		return false
	},
	ValidateDeletion: func(r *Review, _ *api.Host) {
		r.Add("kind", events.CodeForbidden, "a host cannot be deleted: cordon it, or remove it from the back end")
	},
	DiscoveredLabels: true,
	Columns: func(h *api.Host) []Column {
		return []Column{
			{"Type", h.Status.HostType}, {"Health", h.Status.Health},
			{"Cordoned", strconv.FormatBool(resource.IsSet(h.Spec.Cordoned))}, {"Owner", Owner(h.Status.Owner)},
		}
	},
})

func (r *Review) host(next, stored *api.Host) {
	keepFlag(&next.Spec.Cordoned, stored.Spec.Cordoned)
	r.trigger("spec.recoverTrigger", &next.Spec.RecoverTrigger, stored.Spec.RecoverTrigger)
	r.trigger("spec.resumeTrigger", &next.Spec.ResumeTrigger, stored.Spec.ResumeTrigger)
	r.hostRootDevice(&next.Spec.RootDevice, stored.Spec.RootDevice)
}
