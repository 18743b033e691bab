package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/version"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the release, and the store format that it reads",
		Example: "  metalbus version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), release())
			return err
		},
	}
}

func release() string {
	return fmt.Sprintf("metalbus %s (store format %d, %s, %s/%s)", version.String(), eventlog.FormatVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
