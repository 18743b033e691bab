package cli

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		// The client.

		// The server.

		// The simulated rack.
	}
}
