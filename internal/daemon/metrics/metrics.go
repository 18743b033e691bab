// Package metrics is what one process tells Prometheus. Every label's values
// are words of the program's own, never a user's or a back end's text.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// seconds span a write to the log and a slow call to equipment.
var seconds = []float64{0.005, 0.025, 0.1, 0.5, 2.5, 10, 60}

// Metrics has a registry of its own.
type Metrics struct {
	registry *prometheus.Registry
	scraped  *scraped

	steps        *prometheus.HistogramVec
	leases       *prometheus.GaugeVec
	requests     *prometheus.CounterVec
	backendCalls *prometheus.CounterVec
	backendTimes *prometheus.HistogramVec
	networkCalls *prometheus.CounterVec
}

// New returns the metrics of a process of that version.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	m := &Metrics{
		registry: registry,
		scraped:  &scraped{},
		steps: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "metalbus_step_duration_seconds", Help: "How long one run of a step took.", Buckets: seconds,
		}, []string{"service", "kind", "step", "result"}),
		leases: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "metalbus_lease_held", Help: "1 where the service works, and 0 on a standby.",
		}, []string{"service"}),
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "metalbus_requests_total", Help: "Requests that were answered.",
		}, []string{"outcome"}),
		backendCalls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "metalbus_backend_calls_total", Help: "Calls to the back end's driver.",
		}, []string{"service", "call", "result"}),
		backendTimes: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "metalbus_backend_call_duration_seconds", Help: "How long a call to the back end's driver took.", Buckets: seconds,
		}, []string{"service", "call"}),
		networkCalls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "metalbus_network_calls_total", Help: "Calls that networking made to network managers.",
		}, []string{"result"}),
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "metalbus_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	registry.MustRegister(m.scraped, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// SetLease says whether this process works for the service, or stands by.
func (m *Metrics) SetLease(service string, held bool) {
	m.leases.WithLabelValues(service).Set(oneIf(held))
}

// NetworkCall counts a call to a network manager.
func (m *Metrics) NetworkCall(err error) { m.networkCalls.WithLabelValues(resultOf(err)).Inc() }

// Connection reports on the connection to NATS and on the view, until ctx ends.
func (m *Metrics) Connection(ctx context.Context, ready func() error, lag func() time.Duration) {
	m.scraped.add(ctx, func(s samples) {
		s.add(readyGauge, oneIf(ready() == nil))
		s.add(lagGauge, lag().Seconds())
	})
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
