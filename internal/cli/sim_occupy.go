package cli

import (
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/sim/control"
)

func simOccupyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "occupy HOST",
		Short:   "Have someone else deploy a free host, so that there is one to adopt",
		Example: "  metalbus sim occupy host-1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := callRack(cmd, control.Occupy, args[0])
			return err
		},
	}
}
