package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
)

func initCommand() *cobra.Command {
	var opts install.Options
	var renew bool
	cmd := &cobra.Command{
		Use:   "init --dir DIR",
		Short: "Write the key and configuration of a new installation",
		Long: `Writes the installation's key, a starter metalbus.yaml, the operator's context
operator.json, and nats-server.conf for a NATS server of its own. A server
beyond loopback also gets a CA and a certificate, and demands TLS.`,
		Example: `  metalbus init --dir /etc/metalbus
  metalbus init --dir /etc/metalbus --embedded --url nats://0.0.0.0:4222 --tls-name metal.example
  metalbus init --dir /etc/metalbus --renew`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Dir == "" {
				return usageError("--dir is required")
			}
			if renew {
				return renewCertificate(cmd, opts)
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
	cmd.Flags().StringVar(&opts.StoreDir, "store-dir", "", "`DIR` in which NATS stores (default inside --dir)")
	cmd.Flags().StringSliceVar(&opts.TLSNames, "tls-name", nil, "a further host `NAME` or address for the certificate; may be repeated")
	cmd.Flags().BoolVar(&opts.Plaintext, "plaintext", false, "do without TLS, also beyond loopback")
	cmd.Flags().BoolVar(&renew, "renew", false, "only write a new server certificate, for an installation that exists")
	for _, other := range []string{"url", "embedded", "store-dir", "plaintext"} {
		cmd.MarkFlagsMutuallyExclusive("renew", other)
	}
	return cmd
}

func renewCertificate(cmd *cobra.Command, opts install.Options) error {
	if _, err := os.Stat(filepath.Join(opts.Dir, install.ConfigFile)); err != nil {
		return usageError("--renew needs the folder of an installation: %w", err)
	}
	if err := install.Renew(opts.Dir, opts.TLSNames); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s and %s in %s, signed by %s. An embedded server shows them from its next connection on; reload an outside one.\n",
		install.CertFile, install.CertKeyFile, opts.Dir, install.CAFile)
	return nil
}
