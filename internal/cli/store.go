package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/store/backup"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

func storeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "store", Short: "Go on after the store has lost data, as the operator"}
	cmd.AddCommand(acceptCommand(), startEmptyCommand())
	return cmd
}

func acceptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "accept REASON...",
		Short: "Take the store as it is, and let Metalbus act on it again",
		Long: `While the store may be wrong, nothing is erased, expired, powered or rewired.
"metalbus doctor" says why, and gives the REASON. First repeat what may be lost:
revocations, deletionProtection, later expiries and changes to security groups.
After this command each host that disagrees with its record, or whose instance
has a change waiting, is marked Disputed and left as it is.`,
		Example: "  metalbus store accept StoreWentBack --context /etc/metalbus/operator.json",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, reasons []string) error {
			path := contextPath(cmd, filepath.Join(defaultDir, install.OperatorFile))
			c, err := connectAsOperator(path)
			if err != nil {
				return err
			}
			defer c.Close()
			if c.ReadOnly() {
				return usageError("the credentials of %s are read-only", path)
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
			defer cancel()
			open, err := signing.Call[map[string]*records.Doubt](ctx, c.Conn(), daemon.DoubtSubject, reasons)
			if err != nil {
				return err
			}
			var problems []error
			for _, reason := range slices.Compact(slices.Sorted(slices.Values(reasons))) {
				if open[reason] == nil {
					problems = append(problems, fmt.Errorf("no doubt with the reason %q is open", reason))
					continue
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Accepted %s: %s.\n", reason, printable(open[reason].Problem))
				delete(open, reason)
			}
			if len(open) > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "Still open: %s.\n", strings.Join(slices.Sorted(maps.Keys(open)), ", "))
			} else if len(problems) == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "Run `metalbus doctor` to see which hosts are disputed.")
			}
			return errors.Join(problems...)
		},
	}
}

// thenSigned follows a revocation with a wait for the back end to hold the log's
// signature, without which a snapshot of the machine would undo it in silence.
func thenSigned(revoke func(context.Context, *tenantRun) error) func(context.Context, *tenantRun) error {
	return func(ctx context.Context, r *tenantRun) error {
		if err := revoke(ctx, r); err != nil || r.settings.Tenant != api.Fleet {
			return err
		}
		if signed, err := r.client.Conn().RequestWithContext(ctx, daemon.SignatureSubject, nil); err != nil || string(signed.Data) != "true" {
			fmt.Fprintln(r.cmd.ErrOrStderr(), "The revocation holds, but no host in the back end carries a signature that covers it yet. "+
				"Until one does, putting back a snapshot of the whole machine would undo it unnoticed. If that lasts, `metalbus doctor` says why.")
		}
		return nil
	}
}

func startEmptyCommand() *cobra.Command {
	var configFile string
	cmd := &cobra.Command{
		Use:   "start-empty",
		Short: "Begin a new installation where one has been",
		Long: `The services refuse an empty store where an installation has been. If there is
no backup to restore, this lets them start with no tenants and no resources.
Hosts that still carry a stamp are quarantined, and left running.`,
		Example: "  metalbus store start-empty --config /etc/metalbus/metalbus.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := config.Load(configFile)
			if err != nil {
				return usageError("%w", err)
			}
			b, err := bus.Visit(cmd.Context(), dev.OwnStore(configFile, c.NATS))
			if err != nil {
				return err
			}
			defer b.Close()
			if err := backup.StartEmpty(cmd.Context(), backup.Target{JetStream: b.JS, Replicas: c.NATS.Replicas, MaxBytes: c.NATS.MaxBytes}); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The store holds a new, empty installation. Start the services.")
			return nil
		},
	}
	cmd.Flags().StringVar(&configFile, "config", filepath.Join(defaultDir, install.ConfigFile), "the installation's configuration `FILE`")
	return cmd
}
