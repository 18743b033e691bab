package kinds

import (
	"strconv"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.Reservation]{
	Scope:      Operator,
	SharedWith: func(r *api.Reservation, tenant string) bool { return r.Spec.Tenant == tenant },
	Example:    "{tenant: demo, hostType: small, count: 1}",
	HeldBy:     []string{service.Provisioning},
	Validate:   (*Review).reservation,
	Columns: func(r *api.Reservation) []Column {
		return []Column{
			{"For", r.Spec.Tenant}, {"Type", r.Spec.HostType},
			{"Wanted", strconv.Itoa(r.Status.Wanted)}, {"Held", strconv.Itoa(r.Status.Held)}, {"In use", strconv.Itoa(r.Status.InUse)},
		}
	},
	ExpiresAt: func(r *api.Reservation) *time.Time { return r.Spec.ExpiresAt },
})

const maxReserved = 100_000

func (r *Review) reservation(next, stored *api.Reservation) {
	spec, was := &next.Spec, &api.ReservationSpec{}
	if stored == nil {
		r.reservedTenant(next)
	} else {
		was = &stored.Spec
		r.immutable("spec.tenant", spec.Tenant, was.Tenant)
		r.immutable("spec.hostType", spec.HostType, was.HostType)
	}
	r.hostType("spec.hostType", spec.HostType)
	r.selector("spec.hostSelector", spec.HostSelector)
	// A count of 0 is stored as none, which would take every host that matches.
	if r.Given.Object("spec")["count"] != nil {
		r.between("spec.count", int64(spec.Count), 1, maxReserved)
	} else if len(spec.HostSelector) == 0 {
		r.Add("spec.count", events.CodeRequired, "is required, unless spec.hostSelector names particular hosts")
	}
	r.expiry(&spec.ExpiresAt, was.ExpiresAt)
	switch start := spec.StartsAt; {
	case start == nil:
	case start.UTC().Year() < 1 || start.UTC().Year() > 9999:
		r.Add("spec.startsAt", events.CodeInvalid, "must be in the years 1 to 9999")
	case spec.ExpiresAt != nil && !start.Before(*spec.ExpiresAt):
		r.Add("spec.startsAt", events.CodeInvalid, "must be before spec.expiresAt")
	default:
		spec.StartsAt = new(start.UTC())
	}
}

// reservedTenant makes the Tenant the owner, so that the reservation ends with it and
// does not pass to a later tenant of that name.
func (r *Review) reservedTenant(next *api.Reservation) {
	before := len(r.List)
	if r.name("spec.tenant", next.Spec.Tenant); len(r.List) > before {
		return
	}
	if tenant, known := referenced[*api.Tenant](r, next.Spec.Tenant); known {
		next.Metadata.Owner = new(resource.RefOf(tenant))
	} else {
		r.Add("spec.tenant", events.CodeNotFound, "tenant %s does not exist, or is being deleted", next.Spec.Tenant)
	}
}
