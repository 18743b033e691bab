package query

import (
	"maps"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

func (a *Answerer) capacity(tenant string) events.Answer {
	byType := map[string]*events.Capacity{}
	for _, host := range eventlog.List[*api.Host](a.Log) {
		hostType := host.Status.HostType
		if byType[hostType] == nil {
			byType[hostType] = &events.Capacity{HostType: hostType, NotFree: map[string]int{}}
		}
		counts := byType[hostType]
		counts.Total++
		if obstacle := resource.Obstacle(host); obstacle == "" {
			counts.Free++
		} else {
			counts.NotFree[obstacle]++
		}
	}
	all := []events.Capacity{}
	for _, hostType := range slices.Sorted(maps.Keys(byType)) {
		if counts := byType[hostType]; tenant == api.Fleet {
			all = append(all, *counts)
		} else if hostType != "" { // no instance can ask for a host without a type
			all = append(all, events.Capacity{HostType: hostType, Free: counts.Free})
		}
	}
	return events.Answer{Capacity: all}
}
