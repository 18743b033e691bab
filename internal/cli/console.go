package cli

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
)

// askConsole puts one of the console's queries about one instance.
type askConsole func(context.Context, events.Query, events.ConsoleCall) (events.Console, error)

type consoleRun struct {
	name           string
	log, raw, http bool
}

func consoleCommand() *cobra.Command {
	var r consoleRun
	cmd := &cobra.Command{
		Use:   "console NAME",
		Short: "Use an instance's serial console, or read its log",
		Long: `Connect to an instance's serial console, which needs neither its network nor a system
that boots. Ctrl-] ends the session. A viewer can watch but not type. Input from a
pipe is typed once the console is connected, and the session ends when it falls silent.

--log prints what is kept of the output: the last 256 KiB, for at most 30 days.`,
		Example: "  metalbus console web-1\n  metalbus console web-1 --log | tail",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: namesOf(1, instanceKind),
	}
	cmd.Flags().BoolVar(&r.log, "log", false, "print the kept output, and end")
	cmd.Flags().BoolVar(&r.raw, "raw", false, "with --log, leave in what steers a terminal")
	cmd.Flags().BoolVar(&r.http, "http", false, "use the context's httpURL and token, and not NATS")
	clientCommand(cmd, func([]string) error { return nil }, func(ctx context.Context, s *session) error {
		t, err := s.find(ctx, instanceKind, r.name)
		if err != nil {
			return err
		}
		return r.run(ctx, s.streams, func(ctx context.Context, query events.Query, call events.ConsoleCall) (events.Console, error) {
			return t.client.Console(ctx, query, r.name, call)
		})
	})
	overNATS := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if r.name, err = parseName(instanceKind, args[0]); err != nil {
			return err
		}
		if r.raw && !r.log {
			return usageError("--raw goes with --log")
		}
		if !r.http {
			return overNATS(cmd, args)
		}
		ask, err := consoleOverHTTP(cmd, r.name)
		if err != nil {
			return err
		}
		return r.run(cmd.Context(), streams{in: cmd.InOrStdin(), out: cmd.OutOrStdout(), err: cmd.ErrOrStderr()}, ask)
	}
	return cmd
}

func (r *consoleRun) run(ctx context.Context, s streams, ask askConsole) error {
	if !r.log {
		return attach(ctx, s, ask)
	}
	kept, err := ask(ctx, events.QueryConsoleLog, events.ConsoleCall{})
	if err != nil {
		return err
	}
	if kept.Offline != "" {
		fmt.Fprintln(s.err, "note: nothing is being added:", printable(kept.Offline))
	}
	text := string(kept.Output)
	if !r.raw {
		text = plainText(text)
	}
	_, err = io.WriteString(s.out, text)
	return err
}

// steering matches what colours text, moves the cursor and resets a terminal.
var steering = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])|.\x08 \x08|[\r\x00\x07\x0e\x0f]`)

// plainText leaves nothing that would steer the terminal of whoever reads the log.
func plainText(output string) string {
	var text strings.Builder
	for line := range strings.Lines(steering.ReplaceAllString(output, "")) {
		fmt.Fprintln(&text, printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
	}
	return text.String()
}
