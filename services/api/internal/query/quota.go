package query

import (
	"maps"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

func (a *Answerer) quota(name string) (events.Answer, error) {
	tenant, known := eventlog.Get[*api.Tenant](a.Log, api.Fleet, name)
	if !known {
		return refuse("tenant", events.CodeNotFound, "%s is no tenant, so it has no quota: name one", name)
	}
	limits := a.Requests.Rules.Limits
	used, budget := limits.Storage(tenant)
	quota := &events.Quota{Hosts: a.hostAllowances(tenant), Storage: events.Allowance{Limit: &budget, Used: used}}
	if a.Audit != nil {
		spent, most := a.Audit.Spent(tenant)
		quota.Audit = events.Allowance{Limit: &most, Used: spent}
	}
	for _, kind := range api.Kinds() {
		if !kind.Fleet {
			limit := validate.QuotaOf(limits, tenant, kind)
			quota.Kinds = append(quota.Kinds, events.Allowance{Name: kind.Name, Limit: new(int64(limit)), Used: int64(a.Catalog.Count(name, kind))})
		}
	}
	return events.Answer{Quota: quota}, nil
}

func (a *Answerer) hostAllowances(tenant *api.Tenant) []events.Allowance {
	name, reserved := tenant.Metadata.Name, map[string]int{}
	for _, r := range eventlog.List[*api.Reservation](a.Log) {
		if r.Spec.Tenant == name {
			reserved[r.Spec.HostType] += r.Status.Held
		}
	}
	used := a.Catalog.InstancesByType(name)
	hostTypes := slices.Concat(slices.Collect(maps.Keys(used)), slices.Collect(maps.Keys(reserved)), slices.Collect(maps.Keys(tenant.Spec.HostQuota)))
	slices.Sort(hostTypes)
	all := []events.Allowance{}
	for _, hostType := range slices.Compact(hostTypes) {
		allowance := events.Allowance{Name: hostType, Used: int64(used[hostType]), Reserved: reserved[hostType]}
		if limit, limited := tenant.Spec.HostQuota[hostType]; limited {
			allowance.Limit = new(int64(limit))
		}
		all = append(all, allowance)
	}
	return all
}
