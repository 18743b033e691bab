package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/install"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// check is one thing that doctor looks at. An error means that it could not look.
type check struct {
	name string
	run  func(context.Context) ([]events.Finding, error)
}

func doctorCommand() *cobra.Command {
	var (
		output     format
		configFile string
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Explain what needs the operator, and how to mend it",
		Long: `Lists hosts that are orphaned, vanished, duplicate, disputed or quarantined, what
the fabric holds without a record, deletions that are blocked, steps that are
overdue, and policies whose brake is on. With --config, or with metalbus.yaml
beside the context file, it first checks NATS's durability, the back end's version,
authentication and cleaning, and the network managers' equipment.
It changes nothing, and exits with 1 if it finds anything.`,
		Example: `  metalbus doctor --context .metalbus/operator.json
  metalbus doctor --config /etc/metalbus/metalbus.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir := defaultDir
			if configFile != "" {
				dir = filepath.Dir(configFile)
			}
			path := contextPath(cmd, filepath.Join(dir, install.OperatorFile))
			checks, err := siteChecks(configFile, path)
			if err != nil {
				return err
			}
			c, err := connectAsOperator(path)
			if checks == nil && err == nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "NATS, the back end and the network managers are checked only with --config.")
			}
			switch {
			case err == nil:
				defer c.Close()
				checks = append(checks, fleetChecks(c)...)
			case checks == nil || configFile == "" && exitCode(err) == exitUsage:
				return err
			default:
				// The other checks may well say why.
				checks = append(checks, check{"resources", func(context.Context) ([]events.Finding, error) { return nil, err }})
			}
			return examine(cmd.Context(), cmd.OutOrStdout(), output, checks)
		},
	}
	output.addFlag(cmd)
	cmd.Flags().StringVar(&configFile, "config", "", "the installation's configuration `FILE` (default the one beside the context file)")
	return cmd
}

func connectAsOperator(path string) (*client.Client, error) {
	settings, err := loadContext(path)
	if err != nil {
		return nil, err
	}
	if settings.Tenant != api.Fleet {
		return nil, usageError("doctor needs the operator's context, such as --context %s/operator.json, and %s is tenant %s's", defaultDir, path, settings.Tenant)
	}
	c, err := client.Connect(settings)
	if err != nil {
		return nil, fmt.Errorf("%w\nis the server of %s running?", err, path)
	}
	return c, nil
}

// examine stops at a check that cannot look: the next would wait as long in vain.
func examine(ctx context.Context, out io.Writer, output format, checks []check) error {
	all := []events.Finding{}
	for _, c := range checks {
		findings, err := c.run(ctx)
		if err != nil {
			return fmt.Errorf("check %s: %w", c.name, err)
		}
		if all = append(all, findings...); output == "" {
			writeFindings(out, c.name, findings)
		}
	}
	if output != "" {
		if err := output.write(out, all); err != nil {
			return err
		}
	}
	if len(all) > 0 {
		return &exitError{code: exitOther}
	}
	return nil
}

func writeFindings(out io.Writer, name string, findings []events.Finding) {
	if len(findings) == 0 {
		fmt.Fprintf(out, "%s: ok\n", name)
		return
	}
	fmt.Fprintf(out, "%s: %d to look at\n", name, len(findings))
	for _, f := range findings {
		fmt.Fprintf(out, "  %s: %s\n    what to do: %s\n", printable(f.Subject), printable(f.Problem), printable(f.Advice))
	}
}
