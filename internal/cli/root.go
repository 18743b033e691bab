// Package cli is the metalbus command line.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// Main runs the command in args and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return run(ctx, args, streams{in: os.Stdin, out: os.Stdout, err: os.Stderr})
}

type streams struct {
	in       io.Reader
	out, err io.Writer
}

// Command returns the tree of commands.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "metalbus",
		Short: "A bare-metal cloud driven by events",
		Long:  "Metalbus is a bare-metal cloud driven by events.\n\n" + exitCodesHelp,
		Example: `  metalbus demo
  metalbus dev
  metalbus apply -f examples/instance.yaml --wait`,
		Version: release(), SilenceUsage: true, SilenceErrors: true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.PersistentFlags().String(contextFlag, "", "context `FILE` (default $"+contextVariable+", else "+defaultContext+")")
	root.AddCommand(
		// The client.
		loginCommand(), applyCommand(), getCommand(), describeCommand(), deleteCommand(), eventsCommand(),
		diffCommand(), editCommand(), patchCommand(), labelCommand(), waitCommand(), inventoryCommand(), logoutCommand(),
		createCommand(), sshCommand(), startCommand(), stopCommand(), restartCommand(), reinstallCommand(), replaceCommand(),
		consoleCommand(), rescueCommand(), unrescueCommand(),
		scaleCommand(), extendCommand(), explainCommand(), capacityCommand(), quotaCommand(), rolloutCommand(), hostCommand(), doctorCommand(),

		// Who did what, and who owes what.
		auditCommand(), usageCommand(),

		// The server.
		demoCommand(), devCommand(), serveCommand(), initCommand(), tenantCommand(), memberCommand(),

		// Operations.
		backupCommand(), restoreCommand(), keyCommand(), storeCommand(), versionCommand(),

		// Kubernetes.
		kubeCommand(),

		// The simulated rack.
		simCommand(),
	)
	return root
}

func run(ctx context.Context, args []string, s streams) int {
	root := Command()
	root.SetArgs(args)
	root.SetIn(s.in)
	root.SetOut(s.out)
	root.SetErr(s.err)
	// Whatever cobra refuses before a command starts is a mistake in its use.
	started := false
	markStart(root, &started)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !started {
		err = &exitError{code: exitUsage, err: err}
	}
	if text := strings.TrimSpace(err.Error()); text != "" {
		for line := range strings.SplitSeq(text, "\n") {
			fmt.Fprintln(s.err, "metalbus:", printable(strings.ReplaceAll(line, "\t", "  ")))
		}
	}
	if !started {
		fmt.Fprintf(s.err, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return exitCode(err)
}

func markStart(cmd *cobra.Command, started *bool) {
	if runE := cmd.RunE; runE != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return runE(cmd, args)
		}
	} else if cmd.HasParent() && cmd.Run == nil {
		// Cobra would answer a group's mistyped subcommand with help and success.
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, child := range cmd.Commands() {
		markStart(child, started)
	}
}
