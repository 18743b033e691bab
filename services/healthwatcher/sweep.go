package healthwatcher

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/findings"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
)

// upgradePause is how long a back end without health is left alone.
const upgradePause = 10 * time.Minute

// reading is the outcome of one sweep.
type reading struct {
	records.Sweep
	// health is by the back end's host ID. It is empty unless complete is true.
	health   map[string]backend.Health
	complete bool
}

// sweeper asks the back end for the whole fleet's health.
type sweeper struct {
	log      *eventlog.Log
	logger   *zap.Logger
	source   backend.HealthSource
	interval time.Duration
	deliver  func(*reading)

	// quickest is the least time that a sweep has taken for each host.
	quickest    time.Duration
	unsupported bool
}

func (s *sweeper) sweep(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	if err := s.log.Sync(ctx); err != nil {
		return s.interval, err
	}
	r := &reading{Sweep: records.Sweep{From: s.log.Position(), StartedAt: resource.Now()}}
	start := time.Now()
	health, err := s.source.Health(ctx)
	took := time.Since(start)
	if err == nil {
		r.health, r.complete = health, true
	}
	s.deliver(r)
	if err := s.report(ctx, err); err != nil {
		return s.interval, err
	}

	switch {
	case errors.Is(err, backend.ErrNoHealth):
		if !s.unsupported {
			s.logger.Warn("hardware health is not available", zap.Error(err))
		}
		s.unsupported = true
		return max(s.interval, upgradePause), nil
	case err != nil:
		return s.interval, err
	case s.unsupported:
		s.logger.Info("the back end now reports hardware health")
	}
	s.unsupported = false
	return max(s.interval-time.Since(began), s.rest(took, len(health))), nil
}

// rest keeps the back end's work on sweeps to a tenth of its time. What a sweep
// takes beyond the quickest is a wait behind other work, such as a burst of
// deploys, which is no reason to watch the hardware less.
func (s *sweeper) rest(took time.Duration, hosts int) time.Duration {
	size := time.Duration(max(hosts, 1))
	s.quickest = min(cmp.Or(s.quickest, took), took/size)
	return max(9*s.quickest*size, took/4)
}

// report says when health cannot be read, once for each outage.
func (s *sweeper) report(ctx context.Context, cause error) error {
	stale := cause != nil && !errors.Is(cause, backend.ErrNoHealth)
	last := records.Reports(s.log).Get(service.HealthWatcher)
	if reported := last != nil && len(last.Findings) > 0; reported == stale {
		return nil
	}
	var all []events.Finding
	if stale {
		all = append(all, events.Finding{
			Subject: "the back end", Reason: findings.ReasonHealthStale, Severity: events.SeverityCritical,
			Problem: "hardware health cannot be read, so what is shown is stale and no repair starts: " + cause.Error(),
			Advice:  "check that health-watcher reaches the back end, and backend.settings",
		})
	}
	return records.Publish(ctx, s.log, service.HealthWatcher, all)
}
