package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/kube/backups"
)

func scheduledBackupCommand() *cobra.Command {
	var (
		schedule           backups.Schedule
		configFile, listen string
		list               bool
	)
	cmd := &cobra.Command{
		Use:   "backup DIR",
		Short: "Keep a folder of recent backups, as the chart's backup pod does",
		Long: `Runs "metalbus backup" into DIR whenever the newest scheduled backup there is
--every old, until it is stopped. It then removes all but the newest --keep.
Files of other names are left alone.`,
		Example: `  metalbus kube backup /backups --every 6h --keep 28 --config /etc/metalbus/config/metalbus.yaml
  metalbus kube backup /backups --list`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := os.ReadDir(args[0])
			switch {
			case err != nil:
				return usageError("%w", err)
			case list:
				for _, file := range files {
					if file.Type().IsRegular() && !strings.HasPrefix(file.Name(), ".") {
						fmt.Fprintln(cmd.OutOrStdout(), printable(file.Name()))
					}
				}
				return nil
			case configFile == "":
				return usageError("--config is required")
			case schedule.Every < time.Minute:
				return usageError("--every: must be at least 1m")
			case schedule.Keep < 1:
				return usageError("--keep: must be at least 1")
			}
			schedule.Dir, schedule.Logger = args[0], daemon.NewLogger(cmd.ErrOrStderr(), zap.InfoLevel)
			// Each run reads the configuration anew, so a changed ConfigMap needs no restart.
			schedule.Write = func(ctx context.Context, path string) error {
				once := backupCommand()
				once.SilenceErrors, once.SilenceUsage = true, true
				once.SetOut(cmd.OutOrStdout())
				once.SetArgs([]string{"--config", configFile, "--", path})
				return once.ExecuteContext(ctx)
			}
			return whileAnswering(cmd.Context(), schedule.Run, listen, "/metrics", schedule.Metrics())
		},
	}
	cmd.Flags().StringVar(&configFile, "config", "", "the installation's configuration `FILE`")
	cmd.Flags().DurationVar(&schedule.Every, "every", 24*time.Hour, "the time between two backups")
	cmd.Flags().IntVar(&schedule.Keep, "keep", 7, "how many backups stay")
	cmd.Flags().StringVar(&listen, "listen", "", "`ADDRESS` for /healthz, and /metrics, which has the newest backup's time")
	cmd.Flags().BoolVar(&list, "list", false, "print the files in DIR and exit, since the image has no ls")
	return cmd
}
