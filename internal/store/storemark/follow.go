package storemark

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
)

// Follow advances the mark with what the log writes and sees, until ctx ends.
func (m *Mark) Follow(ctx context.Context, log *eventlog.Log) {
	log.OnStored(func(stream string, seq uint64) {
		if tenant, lives := tenantOf(log, stream); lives {
			m.advance(stream, position{Seq: seq, Tenant: tenant})
		}
	})
	m.advance(eventlog.Stream, position{Seq: log.Position()})
	records.Restores(log).Watch(ctx, func(_ string, _, now *records.Restore) {
		if now != nil {
			m.chosen(now.ChosenAt)
		}
	})
}

// FollowRequests does so for the requests, which tenants write. It asks each
// stream for its end, since a tenant can forge the headers of an arrival.
func (m *Mark) FollowRequests(ctx context.Context, log *eventlog.Log, js jetstream.JetStream) error {
	var written sync.Map
	arrived := reconcile.NewSignal()
	arrivals, err := js.Conn().Subscribe(tenantstreams.ArrivalSubjects("*"), func(msg *nats.Msg) {
		written.Store(streamOf(msg.Subject), true)
		arrived.Raise()
	})
	if err != nil {
		return err
	}
	defer arrivals.Unsubscribe() //nolint:errcheck // fails only on a connection that is closed
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-arrived:
		}
		written.Range(func(key, _ any) bool {
			written.Delete(key)
			stream := key.(string)
			tenant, lives := tenantOf(log, stream)
			// After a failure the mark is behind until the next arrival.
			if info, err := js.Stream(ctx, stream); err == nil && lives {
				m.advance(stream, position{Seq: info.CachedInfo().State.LastSeq, Tenant: tenant})
			}
			return ctx.Err() == nil
		})
		reconcile.Sleep(ctx, 20*time.Millisecond) // a burst of requests needs one look
	}
}

// streamOf reads metalbus.arrived.<tenant>.<the request's own subject>.
func streamOf(arrival string) string {
	tenant, subject, _ := strings.Cut(strings.TrimPrefix(arrival, "metalbus.arrived."), ".")
	if strings.HasPrefix(subject, "metalbus.operator.") {
		return tenantstreams.OperatorStream(tenant)
	}
	return tenantstreams.RequestStream(tenant)
}

// tenantOf gives the uid of a stream's tenant, if it has one. The streams of a
// tenant that is being deleted may go at any time.
func tenantOf(log *eventlog.Log, stream string) (uid string, lives bool) {
	name := tenantstreams.TenantOf(stream)
	if name == "" || name == api.Fleet {
		return "", true
	}
	tenant, exists := eventlog.Get[*api.Tenant](log, api.Fleet, name)
	if !exists || resource.Deleting(tenant) {
		return "", false
	}
	return tenant.Metadata.UID, true
}
