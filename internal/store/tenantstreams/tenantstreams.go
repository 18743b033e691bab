// Package tenantstreams makes the three streams that each tenant has to itself: one for
// its waiting requests, one for the operator's about it, and one for outcomes.
package tenantstreams

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// operatorSuffix can be in no tenant's name.
	operatorSuffix = "_operator"
	// mostOperatorRequests is a count, since a limit in bytes reserves them.
	mostOperatorRequests = 100_000
	unlimited            = -1
)

// ErrNoRoom means that the server has promised all its storage to other streams.
var ErrNoRoom = errors.New("NATS has no room left to reserve api.requestBytes for one more tenant: lower that, or give NATS more storage")

// RequestStream names the stream of the tenant's waiting requests.
func RequestStream(tenant string) string { return "METALBUS_REQUESTS_" + tenant }

// OperatorStream names the stream of the operator's and the services' requests
// about the tenant. They are apart, so that they never wait behind the tenant's.
func OperatorStream(tenant string) string {
	if tenant == api.Fleet {
		return RequestStream(tenant)
	}
	return RequestStream(tenant) + operatorSuffix
}

// TenantOf is empty for a stream that is no tenant's own.
func TenantOf(stream string) string {
	for _, prefix := range []string{RequestStream(""), OutcomeStream("")} {
		if tenant, ok := strings.CutPrefix(stream, prefix); ok {
			return strings.TrimSuffix(tenant, operatorSuffix)
		}
	}
	return ""
}

// OutcomeStream names the stream of the tenant's outcomes.
func OutcomeStream(tenant string) string { return "METALBUS_OUTCOMES_" + tenant }

// OutcomeSubject is where an outcome is stored. key is an events.OutcomeKey.
func OutcomeSubject(tenant, key string) string { return "metalbus.outcomes." + tenant + "." + key }

// ArrivalSubjects get a message once one of the tenant's requests is stored.
func ArrivalSubjects(tenant string) string { return "metalbus.arrived." + tenant + ".>" }

// Create makes the tenant's streams, or brings their limits in line with cfg.
// From then on the tenant's requests are kept until the api service takes them.
func Create(ctx context.Context, js jetstream.JetStream, cfg *config.Config, tenant string) error {
	own := requestStream(RequestStream(tenant), tenant, "metalbus.requests."+tenant+".>")
	own.MaxBytes, own.MaxMsgs = cfg.API.RequestBytes, unlimited
	operator := requestStream(OperatorStream(tenant), tenant, "metalbus.operator."+tenant+".>")
	// The tenant's own comes first: in an older store it has the operator's subjects too.
	streams := []jetstream.StreamConfig{own, operator}
	if tenant == api.Fleet {
		operator.Subjects = slices.Concat(own.Subjects, operator.Subjects)
		streams = []jetstream.StreamConfig{operator}
	}
	streams = append(streams, jetstream.StreamConfig{
		Name:     OutcomeStream(tenant),
		Subjects: []string{OutcomeSubject(tenant, ">"), MarksSubject(tenant)},
		// Only a Trimmer removes them, so any other loss shows. It also reserves nothing.
		MaxBytes: unlimited, MaxMsgs: unlimited,
		RePublish: &jetstream.RePublish{Source: OutcomeSubject(tenant, ">"), Destination: events.OutcomeSubject(tenant, ">")},
	})
	for _, stream := range streams {
		stream.Replicas = max(cfg.NATS.Replicas, 1)
		err := ensure(ctx, js, stream)
		// A server and a cluster have different codes for it.
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && stream.MaxBytes > 0 && strings.Contains(refusal.Description, "insufficient storage") {
			return ErrNoRoom
		}
		if err != nil {
			return fmt.Errorf("create the stream %s: %w", stream.Name, err)
		}
	}
	return nil
}

func requestStream(name, tenant, subjects string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: name, Subjects: []string{subjects},
		MaxBytes: unlimited, MaxMsgs: mostOperatorRequests, Discard: jetstream.DiscardNew,
		// The least that the server allows: a repeat that it drops for its
		// Nats-Msg-Id would not get its outcome again.
		Duplicates: 100 * time.Millisecond,
		RePublish:  &jetstream.RePublish{Source: ">", Destination: ArrivalSubjects(tenant), HeadersOnly: true},
	}
}

// ensure updates a stream only if the configuration has changed: a server that
// is killed in the middle of an update leaves the stream offline.
func ensure(ctx context.Context, js jetstream.JetStream, want jetstream.StreamConfig) error {
	stream, err := js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = js.CreateStream(ctx, want)
		return err
	}
	if err != nil {
		return err
	}
	// The server would drop acknowledged requests to fit a lower limit.
	has, held := stream.CachedInfo().Config, stream.CachedInfo().State
	if want.MaxBytes > 0 && held.Bytes > uint64(want.MaxBytes) || want.MaxMsgs > 0 && held.Msgs > uint64(want.MaxMsgs) {
		want.MaxBytes, want.MaxMsgs = has.MaxBytes, has.MaxMsgs
	}
	if has.MaxAge != want.MaxAge || has.MaxBytes != want.MaxBytes || has.Replicas != want.Replicas || !slices.Equal(has.Subjects, want.Subjects) {
		_, err = js.UpdateStream(ctx, want)
	}
	return err
}

// Remove undoes Create. It is safe to repeat.
func Remove(ctx context.Context, js jetstream.JetStream, tenant string) error {
	for _, name := range []string{RequestStream(tenant), OperatorStream(tenant), OutcomeStream(tenant)} {
		if err := js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("remove the stream %s: %w", name, err)
		}
	}
	return nil
}
