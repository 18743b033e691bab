package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const demoPatience = 5 * time.Minute

func demoCommand() *cobra.Command {
	var noPackets bool
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Take an instance to ready and back on a simulated rack, and exit",
		Example: "  metalbus demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			packets := isolate(out, noPackets)
			dir, err := os.MkdirTemp("", "metalbus-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			ctx, cancel := context.WithTimeout(cmd.Context(), demoPatience)
			defer cancel()
			fmt.Fprintln(out, "Starting NATS, the services and a simulated rack.")
			d, err := dev.Start(ctx, dev.Options{Dir: dir, Hosts: 3, Packets: packets, Logger: daemon.NewLogger(cmd.ErrOrStderr(), zap.WarnLevel)})
			if err != nil {
				return err
			}
			return errors.Join(roundTrip(d.Context(), out, d.Tenant), d.Close())
		},
	}
	cmd.Flags().BoolVar(&noPackets, "no-packets", false, "simulate the networks too, without namespaces")
	return cmd
}

// roundTrip asks for an instance as any tenant would, and gives it back once it is ready.
func roundTrip(ctx context.Context, out io.Writer, login client.Context) error {
	const name = "web-1"
	c, err := client.Connect(login)
	if err != nil {
		return err
	}
	defer c.Close()
	wanted := &api.Instance{Spec: api.InstanceSpec{
		HostType: "small",
		Image:    &api.Image{Name: "debian-13"},
	}}
	wanted.Metadata.Name = name
	kind, start := api.KindOf(wanted), time.Now()
	request := func(what events.What) {
		fmt.Fprintf(out, "\nPublishing %s on %s\n", events.Type(kind, what), events.RequestSubject(login.Tenant, kind.Token(), name))
	}
	request(events.Requested)
	outcome, err := c.Apply(ctx, wanted)
	if err != nil {
		return err
	}
	goal := client.GoalOf(outcome)
	for event, err := range c.Watch(ctx, client.Filter{Kind: kind, Name: name}) {
		if err != nil {
			return err
		}
		o, err := event.Object()
		if err != nil {
			return err
		}
		if event.What() != events.Progressed {
			line := fmt.Sprintf("  %5.1fs  %-42s %s", event.Time.Sub(start).Seconds(), event.Type, demoDetail(event.What(), o.(*api.Instance)))
			fmt.Fprintln(out, strings.TrimRight(line, " "))
		}
		switch reached, err := goal.Reached(o); {
		case err != nil:
			return err
		case reached && goal.Deleted:
			fmt.Fprintln(out, "\nThe host is wiped and free again. `metalbus dev` runs the same until you stop it.")
			return nil
		case reached:
			request(events.DeletionRequested)
			if outcome, err = c.Delete(ctx, kind, name, events.DeletionRequest{}); err != nil {
				return err
			}
			goal = client.GoalOf(outcome)
		}
	}
	return ctx.Err()
}

func demoDetail(what events.What, instance *api.Instance) string {
	switch status := instance.Status; {
	case what == events.HostAssigned && status.Host != nil:
		return status.Host.Name
	case what == events.AddressDiscovered, what == events.Ready:
		return status.PrimaryAddress
	}
	return ""
}
