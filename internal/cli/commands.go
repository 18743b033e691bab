package cli

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		// The client.
		applyCommand(), getCommand(), describeCommand(), deleteCommand(), eventsCommand(),
		createCommand(), startCommand(), stopCommand(), restartCommand(), reinstallCommand(),
		scaleCommand(), extendCommand(), explainCommand(), capacityCommand(), hostCommand(), doctorCommand(),

		// The server.
		demoCommand(), devCommand(), serveCommand(), initCommand(), tenantCommand(),

		// Operations.
		backupCommand(), restoreCommand(), storeCommand(), versionCommand(),

		// Kubernetes.
		kubeCommand(),

		// The simulated rack.
		simCommand(),
	}
}
