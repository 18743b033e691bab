package metrics

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// loops observes the loops of one service.
type loops struct {
	m       *Metrics
	service string
}

func (l loops) Step(kind, step, ending string, took time.Duration) {
	l.m.steps.WithLabelValues(l.service, kind, step, ending).Observe(took.Seconds())
}

func (l loops) Loop(ctx context.Context, kind string, load func() reconcile.Load) {
	l.m.scraped.add(ctx, func(s samples) {
		now := load()
		s.add(queueGauge, float64(now.Queued), l.service, kind)
		s.add(failingGauge, float64(now.Failing), l.service, kind)
	})
}

var (
	instancePhases = []api.Phase{
		api.PhasePending, api.PhaseProvisioning, api.PhaseReady, api.PhaseStopping, api.PhaseStopped, api.PhaseStarting,
		api.PhaseRescue, api.PhaseUnavailable, api.PhaseFailed, api.PhaseDeleting,
	}
	hostPhases = []api.Phase{
		api.PhaseEnrolling, api.PhaseInspecting, api.PhaseAvailable, api.PhaseClaimed, api.PhaseWiping, api.PhaseRecovering, api.PhaseMaintenance,
		api.PhaseQuarantined, api.PhaseUnavailable, api.PhaseRetiring, api.PhaseRetired,
	}
	healths = []string{"OK", "Warning", "Critical", unknownHealth}
)

const unknownHealth = "Unknown"

// Fleet counts instances and hosts until ctx ends.
func (m *Metrics) Fleet(ctx context.Context, log *eventlog.Log) {
	m.scraped.add(ctx, func(s samples) {
		for _, phase := range instancePhases {
			s.add(instancesGauge, 0, string(phase))
		}
		for _, phase := range hostPhases {
			for _, health := range healths {
				s.add(hostsGauge, 0, string(phase), health)
			}
		}
		for _, i := range eventlog.List[*api.Instance](log) {
			s.add(instancesGauge, 1, string(i.Status.Phase))
		}
		for _, h := range eventlog.List[*api.Host](log) {
			health := h.Status.Health
			if !slices.Contains(healths, health) || h.Status.Phase == api.PhaseRetired {
				health = unknownHealth
			}
			s.add(hostsGauge, 1, string(h.Status.Phase), health)
		}
	})
}

// Requests counts every tenant's outcomes until ctx ends.
func (m *Metrics) Requests(ctx context.Context, conn *nats.Conn) error {
	accepted, rejected := m.requests.WithLabelValues("accepted"), m.requests.WithLabelValues("rejected")
	outcomes, err := conn.Subscribe(events.OutcomeSubject("*", ">"), func(msg *nats.Msg) {
		var event events.Event
		if json.Unmarshal(msg.Data, &event) == nil && event.Type == events.TypeAccepted {
			accepted.Inc()
		} else {
			rejected.Inc()
		}
	})
	if err != nil {
		return fmt.Errorf("count the requests: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = outcomes.Unsubscribe() }) // fails only on a connection that is closed
	return nil
}
