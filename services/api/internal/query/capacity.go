package query

import (
	"cmp"
	"maps"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

func (a *Answerer) capacity(tenant string) events.Answer {
	byType := map[string]*events.Capacity{}
	for _, host := range eventlog.List[*api.Host](a.Log) {
		if host.Status.Stage == api.StageRetired {
			continue // only its record is left
		}
		hostType := host.Status.HostType
		if byType[hostType] == nil {
			byType[hostType] = &events.Capacity{HostType: hostType, NotFree: map[string]int{}}
		}
		counts := byType[hostType]
		counts.Total++
		if obstacle := cmp.Or(resource.Obstacle(host), resource.Withheld(host, tenant)); obstacle != "" {
			counts.NotFree[obstacle]++
		} else if counts.Free++; host.Status.Reservation != nil {
			counts.Reserved++
		}
	}
	all := []events.Capacity{}
	for _, hostType := range slices.Sorted(maps.Keys(byType)) {
		if counts := byType[hostType]; tenant == api.Fleet {
			all = append(all, *counts)
		} else if hostType != "" { // no instance can ask for a host without a type
			all = append(all, events.Capacity{HostType: hostType, Free: counts.Free, Reserved: counts.Reserved})
		}
	}
	if asker, known := eventlog.Get[*api.Tenant](a.Log, api.Fleet, tenant); known {
		a.withinQuota(asker, all)
	}
	return events.Answer{Capacity: all}
}

// withinQuota lowers each count to what the tenant would be allowed to ask for.
func (a *Answerer) withinQuota(tenant *api.Tenant, all []events.Capacity) {
	name, instance := tenant.Metadata.Name, api.KindOf(&api.Instance{})
	instancesLeft := validate.QuotaOf(a.Requests.Rules.Limits, tenant, instance) - a.Catalog.Count(name, instance)
	used := a.Catalog.InstancesByType(name)
	for i := range all {
		counts := &all[i]
		lower := func(left int, quota string) {
			if left = max(left, 0); left < counts.Free {
				counts.Free, counts.Reserved, counts.LimitedBy = left, min(counts.Reserved, left), quota
			}
		}
		if limit, limited := tenant.Spec.HostQuota[counts.HostType]; limited {
			lower(limit-used[counts.HostType], "hostQuota")
		}
		lower(instancesLeft, "quota.Instance")
	}
}
