// Package apitest runs the api service alone, for tests of its clients. The
// test plays the other services by writing to the log.
package apitest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/config/urlprefix"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
	apiservice "github.com/metalbus/metalbus/services/api"
)

// API is a running api service.
type API struct {
	*logtest.Bus
	SecretStore *secretstore.Store
	// Stop stops the service, and leaves NATS running.
	Stop func()
}

// New returns once the tenants are ready.
func New(t testing.TB, tenants ...string) *API {
	t.Helper()
	a := &API{Bus: logtest.New(t)}
	var err error
	a.SecretStore, err = secretstore.Open(t.Context(), a.JS, a.Log, 1)
	require.NoError(t, err)
	a.Start(t)
	for _, tenant := range tenants {
		logtest.Create(t, a.Log, api.Fleet, tenant, &api.Tenant{})
		logtest.Await(t, a.Log, api.Fleet, tenant, func(o *api.Tenant) bool { return o.Status.Phase == api.PhaseReady })
	}
	return a
}

// Start starts the service again after Stop.
func (a *API) Start(t testing.TB) {
	c := config.Default()
	c.API.ImagePrefixes, c.API.DefaultQuota = []string{urlprefix.Any}, new(1000)
	a.Stop = logtest.Run(t, func(ctx context.Context) error {
		return apiservice.Run(ctx, service.Env{
			Config: c, Logger: zap.NewNop(), NATS: a.NATS, Log: a.Log.As(service.API), SecretStore: a.SecretStore,
			CheckLease: func() error { return nil },
			Accounts:   &bus.Bus{},
		})
	})
}

// Report writes an event in which an instance's generation is observed, and it
// has the conditions.
func (a *API) Report(t testing.TB, tenant, name string, what events.What, conditions ...api.Condition) {
	t.Helper()
	_, err := eventlog.Update(t.Context(), a.Log, tenant, name, func(o *api.Instance) (events.What, error) {
		o.Status.ObservedGeneration = o.Metadata.Generation
		for _, c := range conditions {
			resource.SetCondition(o, c)
		}
		return what, nil
	})
	require.NoError(t, err)
}

// Bury ends the deletion of an instance.
func (a *API) Bury(t testing.TB, tenant, name string) {
	t.Helper()
	_, err := eventlog.Update(t.Context(), a.Log, tenant, name, func(o *api.Instance) (events.What, error) {
		o.Metadata.Deletion.FinishedAt = resource.Now()
		return events.Deleted, nil
	})
	require.NoError(t, err)
}
