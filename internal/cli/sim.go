package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

func simCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Play the hardware of dev's simulated rack",
		Long: "Play the hardware of the simulated rack that `metalbus dev` runs.\n\n" +
			"These commands need its operator.json, which is " + operatorContext + " by default.",
	}
	cmd.AddCommand(simHealthCommand(), simPartCommand(), simFailCommand(), simShowCommand(), simOccupyCommand(), simExecCommand())
	cmd.AddCommand(simSpreadsheetCommand(), simPasswordCommand(), simStartCommand())
	for _, child := range cmd.Commands() {
		child.ValidArgsFunction = simHostNames
	}
	return cmd
}

func simHealthCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "health HOST VALUE",
		Short: "Set the health that a host's BMC reports",
		Long: "Set the health that a host's BMC reports: OK, Warning, Critical or any other word.\n" +
			"With none it reports no health, and with lost it stops answering.",
		Example: "  metalbus sim health host-1 Critical\n  metalbus sim health host-1 lost",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := callRack(cmd, control.SetHealth, control.Health{Hosts: args[:1], Value: args[1]})
			return err
		},
	}
}

func simFailCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fail HOST deploy|wipe|power|pxe|boot|shutdown|none",
		Short: "Make a host's deploys, wipes, power actions or boots fail",
		Long: "Make a host's deploys, wipes or power actions fail, until another fault or none is set.\n" +
			"With pxe it starts from its disk in place of the ramdisk, with boot its system does not start,\n" +
			"and with shutdown its system ignores the power button.",
		Example: "  metalbus sim fail host-1 wipe\n  metalbus sim fail host-1 none",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			fault := hardware.Fault(args[1])
			if err := fault.Check(); err != nil {
				return usageError("%v", err)
			}
			_, err := callRack(cmd, control.Fail, control.Fault{Host: args[0], Fault: fault})
			return err
		},
	}
}

func simShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show HOST",
		Short:   "Print a host's power, config drive and counts of deploys, wipes and boots, as JSON",
		Example: "  metalbus sim show host-1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			host, err := callRack(cmd, control.Show, args[0])
			if err != nil {
				return err
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(host)
		},
	}
}

func simExecCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "exec HOST|outside -- COMMAND [ARG...]",
		Short: "Run a command on a host's network, or beyond the gateway",
		Long: "Run one of this machine's programs on a host's network or, with outside, beyond the gateway.\n" +
			"It gets this command's input and output, and its exit code is passed on.",
		Example: "  metalbus sim exec host-1 -- ip address\n  metalbus sim exec outside -- curl http://198.51.100.1",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			rack, err := callRack(cmd, control.Describe, control.None{})
			if err != nil {
				return err
			}
			if rack.ExecSocket == "" {
				return errors.New("the simulated rack runs without packets, so there is no network to run a command on: " +
					"start `metalbus dev` without --no-packets, on Linux, as root or with user namespaces")
			}
			// The files themselves are handed over, so a terminal stays one.
			code, err := cabling.Exec(cmd.Context(), rack.ExecSocket, cabling.Command{
				Place: args[0], Args: args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
			})
			if err == nil && code != 0 {
				return &exitError{code: code}
			}
			return err
		},
	}
}

// rackURL reads the key that dev adds to the operator's context file.
func rackURL(path string) (string, error) {
	if _, err := loadContext(path); err != nil {
		return "", err
	}
	var extra struct {
		Sim string `json:"sim"`
	}
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &extra) != nil || extra.Sim == "" {
		return "", usageError("%s names no simulated rack: give --%s the operator.json that `metalbus dev` wrote", path, contextFlag)
	}
	return extra.Sim, nil
}

func callRack[In, Out any](cmd *cobra.Command, call control.Call[In, Out], in In) (out Out, err error) {
	url, err := rackURL(contextPath(cmd, operatorContext))
	if err != nil {
		return out, err
	}
	out, err = call.Do(cmd.Context(), control.NewClient(url), in)
	if _, refused := errors.AsType[*control.Refusal](err); refused {
		return out, &exitError{code: exitRejected, err: err}
	}
	if errors.Is(err, control.ErrUnreachable) && cmd.Context().Err() == nil {
		return out, &exitError{code: exitUnreachable, err: fmt.Errorf("%w; is `metalbus dev` running?", err)}
	}
	return out, err
}
