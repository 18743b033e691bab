package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/sim/control"
)

func simSpreadsheetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "spreadsheet",
		Short:   "Print the CSV that came with the servers of `dev --spare`",
		Example: "  metalbus sim spreadsheet >rack.csv",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			text, err := callRack(cmd, control.Spreadsheet, control.None{})
			fmt.Fprint(cmd.OutOrStdout(), text)
			return err
		},
	}
}

func simPasswordCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "password HOST PASSWORD",
		Short:   "Change the password of a host's BMC, whose user is admin",
		Example: "  metalbus sim password host-9 changed",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := callRack(cmd, control.SetPassword, control.Password{Host: args[0], Password: args[1]})
			return err
		},
	}
}

func simStartCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "start HOST",
		Short:   "Press a host's power button, so that it runs what is on its disk",
		Example: "  metalbus sim start host-9",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := callRack(cmd, control.PressPower, args[0])
			return err
		},
	}
}
