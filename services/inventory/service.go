// Package inventory follows each server from its enrolment to its retirement. It
// adds servers to the back end and removes them. Whatever boots or erases one is
// left to provisioning, which holds the claim and asks for the wiring.
package inventory

import (
	"context"
	"sync"

	"github.com/metalbus/metalbus/internal/control/service"
)

// loops each run until ctx ends.
var loops = []func(context.Context, service.Env){runRegistrar, keepHardware}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	var running sync.WaitGroup
	for _, run := range loops {
		running.Go(func() { run(ctx, env) })
	}
	<-ctx.Done()
	running.Wait()
	return nil
}
