package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

func simPartCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "part HOST PART Warning|Critical|missing|OK",
		Short: "Make one of a host's parts fail, take it out, or put it back",
		Long: "Make one of a host's parts fail, take it out, or put it back. The host's health becomes that of its worst part.\n" +
			"The parts are " + strings.Join(hardware.Parts, ", ") + ".",
		Example: "  metalbus sim part host-1 psu-2 Critical\n  metalbus sim part host-1 disk-2 missing",
		Args:    cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := callRack(cmd, control.SetPart, control.Part{Host: args[0], Part: args[1], State: args[2]})
			return err
		},
	}
}
