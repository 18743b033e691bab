package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// check is one thing that doctor looks at. An error means that it could not look.
type check struct {
	name string
	run  func(context.Context) ([]events.Finding, error)
}

func doctorCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Explain what needs the operator, and how to mend it",
		Long: `Lists hosts that are orphaned, vanished, duplicate or quarantined, what the fabric
holds without a record, deletions that are blocked, steps that are overdue, and
policies whose brake is on. It changes nothing, and exits with 1 if it finds any.`,
		Example: "  metalbus doctor --context .metalbus/operator.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path := contextPath(cmd, defaultDir+"/operator.json")
			settings, err := loadContext(path)
			if err != nil {
				return err
			}
			if settings.Tenant != api.Fleet {
				return usageError("doctor needs the operator's context, such as --context %s/operator.json, and %s is tenant %s's", defaultDir, path, settings.Tenant)
			}
			c, err := client.Connect(settings)
			if err != nil {
				return fmt.Errorf("%w\nis the server of %s running?", err, path)
			}
			defer c.Close()
			return examine(cmd.Context(), cmd.OutOrStdout(), output, fleetChecks(c))
		},
	}
	output.addFlag(cmd)
	return cmd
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
