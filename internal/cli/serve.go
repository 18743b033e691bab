package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
)

func serveCommand() *cobra.Command {
	var configFile string
	cmd := &cobra.Command{
		Use:   "serve [SERVICE...] --config FILE",
		Short: "Run the named services, or all",
		Long: `Runs services until it is stopped, and logs JSON to standard error. NATS is
embedded unless the configuration names a server. Where several processes run
the same service, one works and the others stand by.

Services: ` + strings.Join(daemon.Services(), ", "),
		Example: `  metalbus serve --config /etc/metalbus/metalbus.yaml
  metalbus serve networking ip-discovery --config /etc/metalbus/metalbus.yaml`,
		ValidArgs: daemon.Services(),
		Args:      func(_ *cobra.Command, names []string) error { return daemon.CheckNames(names) },
		RunE: func(cmd *cobra.Command, names []string) error {
			if configFile == "" {
				return usageError("--config is required; `metalbus init` writes a configuration")
			}
			c, err := config.Load(configFile)
			if err != nil {
				return usageError("%w", err)
			}
			if len(names) == 0 {
				names = daemon.Services()
			}
			if slices.Contains(names, service.Networking) {
				if err := dev.JoinRack(c); err != nil {
					return err
				}
			}
			return daemon.Serve(cmd.Context(), daemon.Options{Config: c, Logger: daemon.NewLogger(cmd.ErrOrStderr(), zap.InfoLevel)}, names)
		},
	}
	cmd.Flags().StringVar(&configFile, "config", "", "configuration `FILE`, YAML or JSON")
	return cmd
}
