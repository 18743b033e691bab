package networking

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// trusted is false while the log may have lost writes, or has been restored and
// not yet reviewed. Then nothing is built, removed or rewired.
func trusted(log *eventlog.Log) bool {
	if records.InDoubt(log) {
		return false
	}
	restore := records.Restores(log).Get(records.RestoreKey)
	return restore == nil || restore.Reviewed
}

// awaitComparison lets ports be set. Before it, a Host may be a record from an
// old copy of the store, of a machine that runs another tenant's system by now.
func (s *networking) awaitComparison(ctx context.Context) (time.Duration, error) {
	if !s.compared.Load() {
		if err := records.AwaitComparison(ctx, s.Log); err != nil {
			return time.Second, err
		}
		s.compared.Store(true)
		s.Log.Fire(comparedTopic{})
	}
	return time.Hour, nil
}

// comparedFor also reads h again: the comparison may have marked it since this pass began.
func (s *networking) comparedFor(h *api.Host) bool {
	if !s.compared.Load() {
		s.reader(h).Await(comparedTopic{})
	}
	return s.compared.Load() && trusted(s.Log) && s.stillWanted(resource.KeyOf(h))
}

// planKeeping is for a host that is not to be touched, and for all while the log is not trusted.
func (s *networking) planKeeping(*api.Host) []reconcile.Step[*api.Host] {
	return []reconcile.Step[*api.Host]{{Name: "keep the leases", Run: s.keepHost}}
}

// keepHost keeps DHCP going for a host whose ports must not be changed.
func (s *networking) keepHost(ctx context.Context, h *api.Host) reconcile.Result {
	s.calls.Forget(resource.KeyOf(h))
	asked, i := askedOf(h), s.instanceOn(nameOf(h))
	m, _ := s.lastManager(h)
	if asked.Mode != api.WiringAttached || i == nil || len(i.Status.NetworkAttachments) == 0 || m == nil {
		return reconcile.Pause()
	}
	keeper, ok := m.Driver.(fabric.Keeper)
	if !ok {
		return reconcile.Pause()
	}
	w := bareWiring(h, asked)
	for _, shown := range primaryFirst(i.Status.NetworkAttachments) {
		if a, _, err := s.attachmentOf(h, i, shown); err == nil {
			_ = putOnLink(&w, resource.ShownLink(shown), a) // the other ports are served all the same
		}
	}
	if err := s.calls.Once(ctx, func(ctx context.Context) error { return keeper.Keep(ctx, w) }); err != nil {
		return reconcile.Error(err)
	}
	return reconcile.Pause()
}
