package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

func devCommand() *cobra.Command {
	var (
		opts                  dev.Options
		noPackets, noConsoles bool
	)
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run everything, with a simulated rack, until stopped",
		Long: `Runs all services, NATS and a simulated rack on free loopback ports. When all is
ready it writes DIR/context.json, for the tenant demo, and DIR/operator.json.
A restart on the same DIR finds everything as it was.`,
		Example: `  metalbus dev
  metalbus dev --hosts 50 --instant --no-packets
  metalbus dev --without provisioning`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("hosts") && opts.Hosts < 1 {
				return usageError("--hosts: must be at least 1")
			}
			if err := opts.Validate(); err != nil {
				return usageError("%w", err)
			}
			out := cmd.OutOrStdout()
			if opts.Packets = isolate(out, noPackets); !opts.Packets && opts.Switch == "ovs" {
				return usageError("--switch ovs: a real switch needs packets")
			}
			opts.Consoles = !noConsoles
			opts.Logger = daemon.NewLogger(cmd.ErrOrStderr(), zap.InfoLevel)
			opts.Announce = func(d *dev.Dev) { printNextSteps(out, d, opts.Without) }
			d, err := dev.Start(cmd.Context(), opts)
			if err != nil {
				if cmd.Context().Err() != nil {
					return nil
				}
				return err
			}
			return d.Wait()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Dir, "dir", defaultDir, "`DIR` that holds all state")
	flags.IntVar(&opts.Hosts, "hosts", 0, "the rack has `N` hosts (default as before, or 8)")
	flags.IntVar(&opts.Spares, "spare", 0, "the rack also has `N` servers that are not enrolled; see sim spreadsheet")
	flags.BoolVar(&opts.Instant, "instant", false, "remove the simulated hardware's delays")
	flags.BoolVar(&noPackets, "no-packets", false, "simulate the networks too, without namespaces")
	flags.BoolVar(&noConsoles, "no-consoles", false, "offer no serial consoles, as serve does by default")
	flags.StringVar(&opts.IronicURL, "ironic", "", "enrol the rack in the Ironic at `URL`, and use only those nodes")
	flags.StringSliceVar(&opts.Without, "without", nil, "leave `SERVICE` to be run by metalbus serve; may be repeated")
	flags.StringVar(&opts.Switch, "switch", "", "the rack's `SWITCH`: bridge, or ovs for Open vSwitch (default bridge)")
	return cmd
}

// isolate reports whether the rack can carry packets, and says so if not. It
// may start the program again, so nothing else comes before it.
func isolate(out io.Writer, noPackets bool) bool {
	var why any = "--no-packets was given"
	if !noPackets {
		if why = netns.Isolate(); why == nil {
			return true
		}
	}
	fmt.Fprintf(out, "Running without packets: %v.\nThe network manager linux is simulated (driver simnet).\n", why)
	return false
}

func printNextSteps(out io.Writer, d *dev.Dev, without []string) {
	in := func(name string) string { return shellWord(filepath.Join(d.Dir, name)) }
	fmt.Fprintf(out, `Metalbus is ready, with %s of type small. In another terminal, try:

  export %s=%s NATS_URL=%s NATS_CREDS=%s
  nats sub 'metalbus.status.demo.>'
  nats pub metalbus.requests.demo.instance.web-1 '%s'
  metalbus get instances
  metalbus events --follow
  metalbus get hosts --context %s
  metalbus sim health host-1 Critical --context %[7]s

`, english.Plural(len(d.Rack.Hosts()), "host", ""), contextVariable, in(dev.ContextFile), d.Tenant.URL, shellWord(d.Tenant.Creds), sampleRequest, in(install.OperatorFile))
	fmt.Fprintf(out, `Or use HTTP:

  curl -H 'Authorization: Bearer %[2]s' %[1]s/v1/tenants/demo/instances

These links sign in to the console:

  tenant demo  %[1]s/#token=%[2]s
  operator     %[1]s/#token=%[3]s

`, d.Tenant.HTTPURL, d.Tenant.Token, d.Operator.Token)
	fmt.Fprintf(out, "Metrics are at http://%s/metrics, beside /healthz and /readyz.\n\n", d.Daemon.HTTPAddress)
	for _, name := range without {
		fmt.Fprintf(out, "The service %s is left out. Run it with:\n\n  metalbus serve %[1]s --config %s\n\n", name, in(install.ConfigFile))
	}
}

// sampleRequest writes no image, so that it works on a real Ironic too.
const sampleRequest = `{"specversion":"1.0","id":"1","source":"me","type":"io.metalbus.instance.requested",` +
	`"data":{"spec":{"hostType":"small","template":"noop"}}}`

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text for a command that the user will paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
