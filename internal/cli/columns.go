package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/metalbus/metalbus/pkg/api"
)

type column struct{ title, value string }

// columns gives what tables and describe show of a kind, beside name and phase.
func columns(o api.Object) []column {
	n := strconv.Itoa
	switch o := o.(type) {
	case *api.Instance:
		return []column{
			{"Type", o.Spec.HostType}, {"Host", orZero(o.Status.Host).Name}, {"Power", string(o.Status.Power)},
			{"Address", o.Status.PrimaryAddress}, {"External", o.Status.ExternalAddress},
		}
	case *api.InstancePool:
		return []column{{"Wanted", n(o.Status.Wanted)}, {"Ready", n(o.Status.Ready)}, {"Waiting", n(o.Status.Waiting)}}
	case *api.Secret:
		return []column{{"Keys", strings.Join(slices.Sorted(maps.Keys(o.Spec.DataDigests)), ",")}}
	case *api.VirtualNetwork:
		return []column{{"CIDR", o.Spec.IPv4CIDR}, {"Class", o.Status.NetworkClass}}
	case *api.Subnet:
		return []column{{"Network", o.Spec.VirtualNetwork}, {"CIDR", o.Spec.IPv4CIDR}, {"Gateway", o.Status.Gateway}}
	case *api.SecurityGroup:
		return []column{{"Network", o.Spec.VirtualNetwork}, {"Ingress", n(len(o.Spec.Ingress))}, {"Egress", n(len(o.Spec.Egress))}}
	case *api.ExternalIP:
		return []column{{"Address", o.Status.Address}, {"Pool", o.Status.Pool}, {"User", orZero(o.Status.UsedBy).Name}}
	case *api.ExternalIPAttachment:
		return []column{{"External", o.Status.ExternalAddress}, {"Instance", o.Spec.Instance}, {"Target", o.Status.TargetAddress}}
	case *api.NATGateway:
		return []column{{"Network", o.Spec.VirtualNetwork}, {"External", o.Status.ExternalAddress}}
	case *api.Host:
		return []column{
			{"Type", o.Status.HostType}, {"Health", o.Status.Health},
			{"Cordoned", strconv.FormatBool(orZero(o.Spec.Cordoned))}, {"Owner", ownerName(o.Status.Owner)},
		}
	case *api.Tenant:
		return []column{{"Quota", pairs(o.Spec.Quota)}}
	case *api.NetworkClass:
		return []column{{"Fabric", o.Spec.FabricManager}, {"K8s", o.Spec.K8sManager}, {"Default", strconv.FormatBool(o.Spec.Default)}}
	case *api.ExternalIPPool:
		return []column{{"CIDRs", strings.Join(o.Spec.CIDRs, ",")}, {"Allocated", n(o.Status.Allocated)}, {"Available", n(o.Status.Available)}}
	case *api.HealthPolicy:
		return []column{{"Strategy", string(o.Spec.Strategy)}, {"Selected", n(o.Status.Selected)}, {"Unhealthy", n(o.Status.Unhealthy)}}
	}
	return nil
}

// obstacle says what keeps a resource from its goal, or nothing if it is there.
func obstacle(o api.Object) (title, text string) {
	meta, status := o.Head().Metadata, o.Common()
	ready := status.Condition(api.ConditionReady)
	if host, ok := o.(*api.Host); ok {
		if notice := cmp.Or(host.Status.Quarantine, host.Status.Unavailable); notice != nil {
			return "Out of use", cmp.Or(notice.Message, notice.Reason)
		}
		return "", ""
	}
	reinstall := status.Condition(api.ConditionReinstalled)
	current := status.ObservedGeneration >= meta.Generation
	switch {
	case status.Phase == api.PhaseDeleted:
		return "", ""
	case status.Phase == api.PhaseFailed && current:
		return "Failed", explain(status.Condition(api.ConditionFailed))
	case reinstall.Status == api.False && current && (status.Phase == api.PhaseStopped || status.Phase == api.PhaseReady):
		return "Not reinstalled", explain(reinstall)
	case status.Phase == api.PhaseStopped && current, status.Phase == api.PhaseReady && current:
		return "", ""
	case ready.Status == api.False && current:
		return "Waiting", explain(ready)
	case meta.Deletion != nil:
		return "Waiting", "for " + cmp.Or(strings.Join(status.HeldBy, " and "), "the janitor") + " to finish the deletion"
	}
	return "Waiting", "for the services to take up the request"
}

func explain(c api.Condition) string {
	if c.Message == "" {
		return c.Reason
	}
	return c.Message + " (" + c.Reason + ")"
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func ownerName(owner *api.Owner) string {
	if owner == nil {
		return ""
	}
	return owner.Tenant + "/" + owner.Name
}

func pairs[V any](m map[string]V) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		parts = append(parts, fmt.Sprintf("%s=%v", key, m[key]))
	}
	return strings.Join(parts, ",")
}

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(time.Since(since), 0))
}
