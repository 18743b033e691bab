package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// maintainRun sets or, with nil, clears the maintenance of some hosts.
type maintainRun struct {
	batch
	names       []string
	selector    selector
	maintenance *api.Maintenance
}

func (r *maintainRun) command(cmd *cobra.Command, goal string, parse func() error) *cobra.Command {
	cmd.ValidArgsFunction = namesOf(math.MaxInt, hostKind)
	r.selector.addFlag(cmd, "take every host that matches")
	r.addFlags(cmd, goal)
	return clientCommand(cmd, func(args []string) (err error) {
		if r.names, err = parseNames(hostKind, args); err == nil {
			err = r.selector.parse()
		}
		if err != nil {
			return err
		}
		// An empty selector, as from a script's unset variable, would take the whole fleet.
		if (len(args) == 0) == r.selector.Empty() {
			return errors.New("name the hosts, or give --selector")
		}
		return parse()
	}, r.run)
}

func hostMaintainCommand() *cobra.Command {
	r, at := maintainRun{maintenance: &api.Maintenance{}}, ""
	cmd := &cobra.Command{
		Use:   "maintain [NAME...] --reason TEXT",
		Short: "Take hosts out for repair, now or at a set time",
		Long: `Take hosts out for repair. They get no new instance from now on, and their tenants are
told the reason and the time. Then each is shut down, and nothing starts, reinstalls or
erases it until ` + "`metalbus host restore`" + `. Instances keep their disks and addresses.`,
		Example: `  metalbus host maintain host-1 --reason "DIMM B2 is replaced" --wait
  metalbus host maintain -l rack=r12 --reason "power work" --at 2030-05-04T22:00:00Z`,
	}
	cmd.Flags().StringVar(&r.maintenance.Reason, "reason", "", "the `TEXT` that the tenant is told")
	cmd.Flags().StringVar(&at, "at", "", "start at this `TIME`, such as 2030-05-04T22:00:00Z, or after a while, such as 48h")
	return r.command(cmd, "every host can be worked on, or with --at until the time is announced", func() (err error) {
		if r.maintenance.Reason == "" {
			return errors.New("--reason is required: it tells the tenant why")
		}
		if cmd.Flags().Changed("at") {
			r.maintenance.StartsAt, err = parseStart(at, time.Now())
		}
		return err
	})
}

// parseStart takes no time in the past, since a mistyped date would shut hosts down at once.
func parseStart(text string, now time.Time) (*time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if after, notDuration := time.ParseDuration(text); notDuration == nil {
		at, err = now.Add(after+time.Second-1).Truncate(time.Second), nil
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("--at: %.64q is neither a time with its zone, such as 2030-05-04T22:00:00Z, nor a duration, such as 48h", text)
	case at.Before(now):
		return nil, fmt.Errorf("--at: %s is in the past; leave it out to start now", text)
	}
	return new(at.UTC()), nil
}

func hostRestoreCommand() *cobra.Command {
	var r maintainRun
	return r.command(&cobra.Command{
		Use:     "restore [NAME...]",
		Short:   "End hosts' maintenance, or call it off; their instances start again",
		Example: "  metalbus host restore host-1\n  metalbus host restore -l rack=r12",
	}, "every host's maintenance has ended", func() error { return nil })
}

func (r *maintainRun) run(ctx context.Context, s *session) error {
	if !s.operator() {
		return refusal(hostKind, "", events.CodeForbidden, "hosts are the operator's: use its context, such as --context %s/operator.json", defaultDir)
	}
	c := s.scope(hostKind)
	if len(r.names) == 0 {
		hosts, _, err := r.selector.list(ctx, c, hostKind, false)
		if err != nil {
			return err
		}
		for _, host := range hosts {
			r.names = append(r.names, host.Object.Head().Metadata.Name)
		}
		if len(hosts) == 0 {
			return refusal(hostKind, "", events.CodeNotFound, "no host matches %s", r.selector.Selector)
		}
	}
	names := slices.Compact(slices.Sorted(slices.Values(r.names)))
	_, err := r.batch.run(ctx, s.out, len(names), func(ctx context.Context, i int) (accepted, error) {
		return edit(ctx, s.target(c, hostKind, names[i], ""), func(*api.Host) (map[string]any, error) {
			return map[string]any{"maintenance": r.maintenance}, nil
		})
	})
	return err
}
