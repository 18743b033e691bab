package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/install"
)

func initCommand() *cobra.Command {
	var opts install.Options
	cmd := &cobra.Command{
		Use:   "init --dir DIR",
		Short: "Write the key and configuration of a new installation",
		Long: `Writes the installation's key, a starter metalbus.yaml, the operator's context
operator.json, and nats-server.conf for a NATS server of its own.`,
		Example: `  metalbus init --dir /etc/metalbus
  metalbus init --dir /etc/metalbus --embedded`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Dir == "" {
				return usageError("--dir is required")
			}
			if err := install.Init(opts); err != nil {
				return err
			}
			out, in := cmd.OutOrStdout(), func(name string) string { return shellWord(filepath.Join(opts.Dir, name)) }
			fmt.Fprintf(out, "Back up %s: the store cannot be read without it.\nEdit %s, then run:\n\n", in(config.DefaultKeyFile), in(install.ConfigFile))
			if !opts.Embedded {
				fmt.Fprintf(out, "  nats-server -c %s\n", in(install.ServerFile))
			}
			fmt.Fprintf(out, "  metalbus serve --config %s\n  metalbus get hosts --context %s\n", in(install.ConfigFile), in(install.OperatorFile))
			return nil
		},
	}
	cmd.Flags().StringVar(&opts.Dir, "dir", "", "`DIR` to write to")
	cmd.Flags().StringVar(&opts.URL, "url", "nats://127.0.0.1:4222", "`URL` at which NATS will listen")
	cmd.Flags().BoolVar(&opts.Embedded, "embedded", false, "run NATS inside metalbus serve")
	return cmd
}

func tenantCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tenant", Short: "Give tenants access"}
	cmd.AddCommand(credentialsCommand())
	return cmd
}

func credentialsCommand() *cobra.Command {
	var configFile, dir, url string
	cmd := &cobra.Command{
		Use:   "credentials NAME",
		Short: "Write a tenant's credentials and context file",
		Long: `Writes NAME.creds, for any NATS client, and NAME.json, for --context. They work
once a Tenant of that name is ready. The tenant fleet is the operator.`,
		Example: "  metalbus tenant credentials acme --config /etc/metalbus/metalbus.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := config.Load(configFile)
			if err != nil {
				return usageError("%w", err)
			}
			if c.NATS.KeyFile == "" {
				return usageError("configuration %s: without nats.keyFile, tenants have no accounts", configFile)
			}
			keys, err := bus.LoadKeys(c.NATS.KeyFile)
			if err != nil {
				return err
			}
			if url == "" {
				if url = strings.Join(c.NATS.URLs, ","); c.NATS.Embedded() {
					url = bus.LocalURL(c.NATS.Listen)
				}
			}
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return err
			}
			login := install.Login{URL: url, Tenant: args[0], ContextFile: filepath.Join(dir, args[0]+".json")}
			written, err := login.Write(keys)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s and %s.\n", login.ContextFile, written.Creds)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&configFile, "config", filepath.Join(defaultDir, install.ConfigFile), "the installation's configuration `FILE`")
	cmd.Flags().StringVar(&dir, "dir", ".", "`DIR` to write to")
	cmd.Flags().StringVar(&url, "url", "", "`URL` at which the tenant reaches NATS (default the configured one)")
	return cmd
}
