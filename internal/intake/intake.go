// Package intake makes the two streams that each tenant has to itself: one for
// its waiting requests and one for their outcomes.
package intake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
)

// RequestStream names the stream of the tenant's waiting requests.
func RequestStream(tenant string) string { return "METALBUS_REQUESTS_" + tenant }

// OutcomeStream names the stream of the tenant's outcomes.
func OutcomeStream(tenant string) string { return "METALBUS_OUTCOMES_" + tenant }

// OutcomeSubject is where an outcome is stored. key is an events.OutcomeKey.
func OutcomeSubject(tenant, key string) string { return "metalbus.outcomes." + tenant + "." + key }

// ArrivalSubjects get a message once one of the tenant's requests is stored.
func ArrivalSubjects(tenant string) string { return "metalbus.arrived." + tenant + ".>" }

// Create makes the tenant's streams, or brings their limits in line with cfg.
// From then on the tenant's requests are kept until the api service takes them.
func Create(ctx context.Context, js jetstream.JetStream, cfg *config.Config, tenant string) error {
	outcomes := jetstream.StreamConfig{
		Name:     OutcomeStream(tenant),
		Subjects: []string{OutcomeSubject(tenant, ">")},
		MaxAge:   time.Duration(cfg.Retention),
		MaxBytes: cfg.API.OutcomeBytes,
		// Refusing outcomes would stop the tenant's deletions too, for weeks.
		Discard:   jetstream.DiscardOld,
		RePublish: &jetstream.RePublish{Source: OutcomeSubject(tenant, ">"), Destination: events.OutcomeSubject(tenant, ">")},
	}
	requests := jetstream.StreamConfig{
		Name:     RequestStream(tenant),
		Subjects: []string{"metalbus.requests." + tenant + ".>", "metalbus.operator." + tenant + ".>"},
		MaxBytes: cfg.API.RequestBytes,
		Discard:  jetstream.DiscardNew,
		// The least that the server allows: a repeat that it drops for its
		// Nats-Msg-Id would not get its outcome again.
		Duplicates: 100 * time.Millisecond,
		RePublish:  &jetstream.RePublish{Source: ">", Destination: ArrivalSubjects(tenant), HeadersOnly: true},
	}
	for _, stream := range []jetstream.StreamConfig{outcomes, requests} {
		stream.Replicas = max(cfg.NATS.Replicas, 1)
		if err := ensure(ctx, js, stream); err != nil {
			return fmt.Errorf("create the stream %s: %w", stream.Name, err)
		}
	}
	return nil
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
	if want.Discard == jetstream.DiscardNew && stream.CachedInfo().State.Bytes > uint64(want.MaxBytes) {
		want.MaxBytes = stream.CachedInfo().Config.MaxBytes
	}
	if has := stream.CachedInfo().Config; has.MaxAge != want.MaxAge || has.MaxBytes != want.MaxBytes || has.Replicas != want.Replicas {
		_, err = js.UpdateStream(ctx, want)
	}
	return err
}

// Remove undoes Create. It is safe to repeat.
func Remove(ctx context.Context, js jetstream.JetStream, tenant string) error {
	for _, name := range []string{RequestStream(tenant), OutcomeStream(tenant)} {
		if err := js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("remove the stream %s: %w", name, err)
		}
	}
	return nil
}
