package api

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
)

// runCatalogue declares each T ready. Instances copy what they need of an Image or
// a HostType, so nothing holds back the deletion of one.
func runCatalogue[T api.Object](ctx context.Context, env service.Env) {
	steps := []reconcile.Step[T]{{Name: "declare ready", Condition: api.ConditionReady, Run: func(context.Context, T) reconcile.Result {
		return reconcile.Done("Stored", "it is in the catalogue")
	}}}
	reconcile.New(reconcile.Spec[T]{
		Log: env.Log, Logger: env.Logger, Summarises: true,
		Plan: func(o T) []reconcile.Step[T] {
			if resource.Deleting(o) {
				return nil
			}
			return steps
		},
	}).Run(ctx)
}
