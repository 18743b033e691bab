package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/store/doctor"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func doctorCommand() *cobra.Command {
	var (
		output     format
		configFile string
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Explain what needs the operator, and how to mend it",
		Long: `Asks the running services what needs the operator: in the store, the back end,
the networks and the hosts, and among the tenants' resources. If they do not answer,
and --config or a metalbus.yaml beside the context file says where NATS is, it looks there.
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
			findings, err := askForFindings(cmd.Context(), path)
			if err != nil && (configFile != "" || exitCode(err) != exitUsage) {
				findings, err = explainSilence(cmd.Context(), err, configFile, path)
			}
			if err != nil {
				return err
			}
			return showFindings(cmd.OutOrStdout(), output, findings)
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
		return nil, usageError("this needs the operator's context, such as --context %s/operator.json, and %s is tenant %s's", defaultDir, path, settings.Tenant)
	}
	return connect(settings, path)
}

func askForFindings(ctx context.Context, contextFile string) ([]events.Finding, error) {
	c, err := connectAsOperator(contextFile)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	findings, more, err := c.Findings(ctx)
	if more {
		findings = append(findings, events.Finding{
			Subject: "the installation", Reason: "MoreFindings", Severity: events.SeverityWarning,
			Problem: "there are more findings than these", Advice: "mend these, and ask again",
		})
	}
	return findings, err
}

// explainSilence looks at NATS itself, if there is a configuration to go by.
func explainSilence(ctx context.Context, silence error, configFile, contextFile string) ([]events.Finding, error) {
	if configFile == "" {
		configFile = filepath.Join(filepath.Dir(contextFile), install.ConfigFile)
		if _, err := os.Stat(configFile); err != nil {
			return nil, silence // an operator's own machine has only the context
		}
	}
	c, err := config.Load(configFile)
	if err != nil {
		return nil, usageError("%w", err)
	}
	cause, _, _ := strings.Cut(silence.Error(), "\n") // the rest is advice
	return append(doctor.NATS(ctx, c), events.Finding{
		Subject: "the services", Reason: "NoAnswer", Severity: events.SeverityCritical,
		Problem: "they cannot be asked: " + cause, Advice: "start `metalbus serve`, and read its log",
	}), ctx.Err()
}

func showFindings(out io.Writer, output format, findings []events.Finding) error {
	switch {
	case output != "":
		if err := output.write(out, append([]events.Finding{}, findings...)); err != nil {
			return err
		}
	case len(findings) == 0:
		fmt.Fprintln(out, "ok: nothing needs you")
	default:
		for _, f := range findings {
			writeFinding(out, f)
		}
	}
	if len(findings) > 0 {
		return &exitError{code: exitOther}
	}
	return nil
}

func writeFinding(out io.Writer, f events.Finding) {
	since := ""
	if !f.Since.IsZero() {
		since = ", since " + f.Since.Format(time.RFC3339)
	}
	fmt.Fprintf(out, "%s: %s\n  %s (%s%s)\n  what to do: %s\n", printable(f.Subject), printable(f.Problem), f.Severity, f.Reason, since, printable(f.Advice))
	if f.Action != "" {
		fmt.Fprintf(out, "  command: %s\n", printable(f.Action))
	}
}
