package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
)

func keyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "key", Short: "Replace the installation's key"}
	cmd.AddCommand(rotateKeyCommand())
	return cmd
}

func rotateKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the installation's key, and with it every account and the store's encryption",
		Long: `Stop every "metalbus serve" first. Instances keep running. The store is copied
under a new key, which needs free space of twice its size. Outside NATS servers must
be restarted once, when the command says so. If it is interrupted, run it again.

Afterwards all NATS credentials and the operator's tokens must be issued anew.
Tenants' tokens keep working.`,
		Example: "  metalbus key rotate --config /etc/metalbus/metalbus.yaml",
		Args:    cobra.NoArgs,
	}
	configFile := cmd.Flags().String("config", filepath.Join(defaultDir, install.ConfigFile), "the installation's configuration `FILE`")
	abandon := cmd.Flags().Bool("abandon", false, "give up a rotation that was interrupted, and keep the old key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := config.Load(*configFile)
		if err != nil {
			return usageError("%w", err)
		}
		out, rotation := cmd.OutOrStdout(), bus.Rotation{Config: dev.OwnStore(*configFile, c.NATS)}
		if *abandon {
			if err = rotation.Abandon(cmd.Context()); err == nil {
				fmt.Fprintln(out, "The old key stays. Start the services.")
			}
			return err
		}
		rotation.Before = func(step string) error {
			if fmt.Fprintf(out, "- %s\n", step); step == bus.AwaitServers {
				fmt.Fprintf(out, "  Stop every NATS server, and start them with %s, or with its lines\n  STORE_KEY, operator, system_account and resolver_preload.\n", rotation.ServerFile())
			}
			return nil
		}
		if err := rotation.Run(cmd.Context()); err != nil {
			return err
		}
		fmt.Fprintf(out, `
%s is new: back it up, and give it to every process. Earlier backups need
the old key, which is in %s: move that to where they are.
Start the services, make a backup, and issue credentials, first your own:

  metalbus member credentials admin --config %s
`, c.NATS.KeyFile, rotation.OldKeys(), shellWord(*configFile))
		return nil
	}
	return cmd
}
