package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/doctor"
	"github.com/metalbus/metalbus/internal/install"
	"github.com/metalbus/metalbus/pkg/api"
)

// siteChecks are those that need the installation's credentials. There are
// none if no configuration is named or lies beside the context file.
func siteChecks(configFile, contextFile string) ([]check, error) {
	if configFile == "" {
		configFile = filepath.Join(filepath.Dir(contextFile), install.ConfigFile)
		if _, err := os.Stat(configFile); err != nil {
			return nil, nil //nolint:nilerr // an operator's own machine has only the context
		}
	}
	c, err := config.Load(configFile)
	if err != nil {
		return nil, usageError("%w", err)
	}
	on := func(examine func(context.Context, *config.Config) []events.Finding) func(context.Context) ([]events.Finding, error) {
		return func(ctx context.Context) ([]events.Finding, error) { return examine(ctx, c), ctx.Err() }
	}
	return []check{{"NATS", on(doctor.NATS)}, {"back end", on(doctor.Backend)}, {"network managers", on(doctor.Managers)}}, nil
}

func judgeClass(o api.Object) (problem, advice string) {
	if c := o.Common().Condition(api.ConditionReady); c.Status == api.False {
		return "it is not ready: " + c.Message, "make the class and the configuration's networkManagers agree"
	}
	return "", ""
}
