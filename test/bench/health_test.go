//go:build bench

package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	probeCount = 8
	restWindow = 20 * time.Second
)

// probes are instances whose hardware changes its health again and again. It
// only ever warns, which no default policy repairs.
type probes struct {
	rack     *control.Client
	interval time.Duration
	all      [probeCount]probe
}

type probe struct {
	host    string
	changes int
	heard   chan struct{}
}

func newProbes(r rack) *probes {
	c, err := config.Load(r.ConfigFile)
	require.NoError(r.b, err)
	ps := &probes{rack: control.NewClient(r.SimURL), interval: time.Duration(c.Health.Interval)}
	for n := range ps.all {
		_, name := r.request(1)
		got, err := r.client.Get(r.b.Context(), instanceKind, name)
		require.NoError(r.b, err)
		heard := make(chan struct{}, 1)
		ps.all[n] = probe{host: got.Object.(*api.Instance).Status.Host.Name, heard: heard}
		r.follow(name, events.HealthChanged, func(*nats.Msg) { heard <- struct{}{} })
	}
	return ps
}

// during gives the time from each change that is made while the work runs to the tenant's event.
func (ps *probes) during(b *testing.B, work func()) []time.Duration {
	working, done := context.WithCancel(b.Context())
	defer done()
	var (
		group  errgroup.Group
		delays [probeCount][]time.Duration
	)
	for n := range ps.all {
		group.Go(func() error {
			for {
				// Without a pause of any length, each change would come just after a sweep.
				reconcile.Sleep(working, rand.N(ps.interval))
				if working.Err() != nil && len(delays[n]) > 0 {
					return nil
				}
				delay, err := ps.change(b.Context(), &ps.all[n])
				if err != nil {
					return err
				}
				delays[n] = append(delays[n], delay)
			}
		})
	}
	work()
	done()
	require.NoError(b, group.Wait())
	return slices.Concat(delays[:]...)
}

func (ps *probes) change(ctx context.Context, p *probe) (time.Duration, error) {
	value := []string{"Warning", "OK"}[p.changes%2]
	p.changes++
	if _, err := control.SetHealth.Do(ctx, ps.rack, control.Health{Hosts: []string{p.host}, Value: value}); err != nil {
		return 0, err
	}
	start := time.Now()
	select {
	case <-p.heard:
		return time.Since(start), nil
	case <-time.After(patience()):
		return 0, fmt.Errorf("no event told that %s is %s", p.host, value)
	}
}

func mean(times []time.Duration) (sum time.Duration) {
	for _, t := range times {
		sum += t
	}
	return sum / time.Duration(len(times))
}
