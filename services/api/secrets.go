package api

import (
	"context"
	"slices"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/requests"
)

// secrets declares each Secret ready, and holds back the deletion of one in use.
type secrets struct {
	loop    *reconcile.Loop[*api.Secret]
	handler *requests.Handler
	users   *eventlog.Index[api.Object]
}

func runSecrets(ctx context.Context, env service.Env, handler *requests.Handler) {
	s := &secrets{handler: handler, users: eventlog.NewIndex(ctx, env.Log, secretTerms)}
	keep := []reconcile.Step[*api.Secret]{{Name: "declare ready", Condition: api.ConditionReady, Run: stored}}
	letGo := []reconcile.Step[*api.Secret]{{Name: "await users", Run: s.awaitUsers}}
	s.loop = reconcile.New(reconcile.Spec[*api.Secret]{
		Log: env.Log, Logger: env.Logger, Writes: secretWrites, Summarises: true,
		Plan: func(secret *api.Secret) []reconcile.Step[*api.Secret] {
			switch {
			case !resource.Deleting(secret):
				return keep
			case resource.Held(secret, service.API):
				return letGo
			}
			return nil
		},
	})
	s.loop.Run(ctx)
}

func stored(context.Context, *api.Secret) reconcile.Result {
	return reconcile.Done("Stored", "instances can use it")
}

func (s *secrets) awaitUsers(_ context.Context, secret *api.Secret) reconcile.Result {
	// A request that makes a new user may still be writing.
	defer s.handler.Lock(secret.Metadata.Tenant)()
	byKind := map[string][]string{}
	for _, user := range s.users.Follow(s.loop.Reader(secret), resource.KeyOf(secret).String()) {
		key := resource.KeyOf(user)
		byKind[key.Kind] = append(byKind[key.Kind], key.Name)
	}
	for _, names := range byKind {
		slices.Sort(names)
	}
	if users := describe(byKind); users != "" && !resource.Forced(secret) {
		return reconcile.Waiting("InUse", "waiting until these no longer use it: %s", users)
	}
	resource.LetGo(secret, service.API)
	return reconcile.Next()
}

// secretTerms files o under each Secret that it uses.
func secretTerms(o api.Object) (terms []string) {
	for _, ref := range kinds.For(o).SecretRefs(o) {
		terms = append(terms, resource.KeyFor[*api.Secret](o.Head().Metadata.Tenant, ref.Name).String())
	}
	return terms
}
