package metrics

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	readyGauge     = gauge("ready", "1 if /readyz passes.")
	lagGauge       = gauge("view_lag_seconds", "How long a write takes to reach this process's view of the log.")
	queueGauge     = gauge("queue_depth", "Resources that are due or being worked on.", "service", "kind")
	failingGauge   = gauge("failing_resources", "Resources whose step failed and waits for a retry.", "service", "kind")
	instancesGauge = gauge("instances", "Instances by phase.", "phase")
	hostsGauge     = gauge("hosts", "Hosts by phase and hardware health.", "phase", "health")
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("metalbus_"+name, help, labels, nil)
}

// scraped collects the gauges that are read at each scrape. They vanish with
// their source, so a replica that has lost its lease shows nothing stale.
type scraped struct {
	sources sync.Map // of *func(samples)
}

// samples adds up values with the same labels, such as two loops over one kind.
type samples map[series]float64

type series struct {
	desc   *prometheus.Desc
	labels [2]string
	count  int
}

func (s samples) add(desc *prometheus.Desc, value float64, labels ...string) {
	key := series{desc: desc, count: len(labels)}
	copy(key.labels[:], labels)
	s[key] += value
}

func (s *scraped) add(ctx context.Context, source func(samples)) {
	s.sources.Store(&source, nil)
	context.AfterFunc(ctx, func() { s.sources.Delete(&source) })
}

// Describe describes nothing, since the series come and go.
func (*scraped) Describe(chan<- *prometheus.Desc) {}

func (s *scraped) Collect(out chan<- prometheus.Metric) {
	all := samples{}
	for source := range s.sources.Range {
		(*source.(*func(samples)))(all)
	}
	for key, value := range all {
		out <- prometheus.MustNewConstMetric(key.desc, prometheus.GaugeValue, value, key.labels[:key.count]...)
	}
}
