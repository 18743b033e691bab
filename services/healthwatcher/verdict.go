package healthwatcher

import (
	"cmp"
	"fmt"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// The reasons of the condition Healthy.
const (
	reasonHealthy     = "Healthy"
	reasonWarning     = "Warning"
	reasonCritical    = "CriticalError"
	reasonBMCLost     = "BMCUnreachable"
	reasonNotReported = "NotReported"
	reasonOtherValue  = "UnknownValue"
)

func healthy(h backend.Health) api.Condition {
	is := func(status api.ConditionStatus, reason, message string) api.Condition {
		return api.Condition{Type: api.ConditionHealthy, Status: status, Reason: reason, Message: message}
	}
	switch {
	case h.BMCLost:
		return is(api.Unknown, reasonBMCLost, "the host's BMC does not answer, so its health cannot be read")
	case h.Value == "":
		return is(api.Unknown, reasonNotReported, "no hardware health has been reported for the host")
	case h.Value == "OK":
		return is(api.True, reasonHealthy, "the hardware reports no fault")
	case h.Value == "Warning":
		return is(api.False, reasonWarning, "the hardware reports a warning")
	case h.Value == "Critical":
		return is(api.False, reasonCritical, "the hardware reports a critical fault")
	}
	return is(api.Unknown, reasonOtherValue, fmt.Sprintf("the hardware reports its health as %.40q", h.Value))
}

// verdict is a write that is due. With no event there is none.
type verdict struct {
	event events.What
	// condition has no status if it is to be removed.
	condition api.Condition
	// value and diagnosis are a host's status.health and status.diagnosis.
	value     string
	diagnosis *api.Diagnosis
}

// healthOf keeps what is known wherever the reading says nothing.
func healthOf(host *api.Host, r *reading) (now backend.Health, listed bool) {
	now, listed = r.health[host.Status.ExternalID]
	now.Value = cmp.Or(now.Value, host.Status.Health)
	return now, listed
}

// judgeHost takes the diagnosis that has come in for the reading's health, or nil.
func judgeHost(host *api.Host, r *reading, fresh *api.Diagnosis) verdict {
	old := host.Status.Condition(api.ConditionHealthy)
	now, listed := healthOf(host, r)
	if host.Status.ExternalID == "" || !listed && old.Status != "" {
		return verdict{}
	}
	v := verdict{condition: healthy(now), value: now.Value, diagnosis: fresh}
	if v.value == host.Status.Health {
		v.diagnosis = cmp.Or(host.Status.Diagnosis, fresh)
	}
	if v.condition.Status == api.False {
		v.condition.Message += naming(v.diagnosis)
	}
	if v.value != host.Status.Health || differs(v.condition, old) {
		v.event = eventFor(v.condition, host.Status.Health != "")
	} else if v.diagnosis != host.Status.Diagnosis {
		v.event = events.Progressed
	}
	return v
}

// judgeInstance mirrors the host that the instance names, if that host names
// the instance too. host may be nil.
func judgeInstance(instance *api.Instance, host *api.Host) verdict {
	old := instance.Status.Condition(api.ConditionHealthy)
	if host == nil || host.Status.Owner == nil || host.Status.Owner.UID != instance.Metadata.UID {
		if old.Status == "" {
			return verdict{}
		}
		return verdict{event: events.Progressed}
	}
	v := verdict{condition: host.Status.Condition(api.ConditionHealthy)}
	if v.condition.Status == "" {
		v.condition = healthy(backend.Health{})
	}
	if differs(v.condition, old) {
		// Unknown follows known health only on a host whose health has changed before.
		knownBefore := old.Status == api.True || old.Status == api.False || old.Status == api.Unknown && !host.Status.HealthChangedAt.IsZero()
		v.event = eventFor(v.condition, knownBefore)
	}
	return v
}

// differs is true if setting now would change the condition.
func differs(now, old api.Condition) bool {
	now.LastTransitionTime, now.LastUpdateTime = old.LastTransitionTime, old.LastUpdateTime
	return now != old
}

// eventFor counts first news as a change only if it is bad news.
func eventFor(now api.Condition, knownBefore bool) events.What {
	if knownBefore || now.Status == api.False {
		return events.HealthChanged
	}
	return events.Progressed
}

func (v verdict) applyTo(o api.Object) {
	switch {
	case v.event == "":
		return
	case v.condition.Status == "":
		resource.RemoveCondition(o, api.ConditionHealthy)
	default:
		resource.SetCondition(o, v.condition)
	}
	if host, ok := o.(*api.Host); ok {
		if host.Status.Health, host.Status.Diagnosis = v.value, v.diagnosis; v.event == events.HealthChanged {
			host.Status.HealthChangedAt = resource.Now()
		}
	}
}
