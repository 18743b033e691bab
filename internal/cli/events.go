package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type eventsRun struct {
	subject
	output format
	follow bool
	cursor string
	since  time.Time
	story  story
}

func eventsCommand() *cobra.Command {
	e := eventsRun{story: story{}}
	cmd := &cobra.Command{
		Use:   "events [KIND [NAME] | KIND/NAME]",
		Short: "Print the history, and with --follow what happens next",
		Long:  "Print the stored events, oldest first. With -o json, each line is one CloudEvent.",
		Example: `  metalbus events instance web-1
  metalbus events --since 10m
  metalbus events --follow -o json`,
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: kindThenNames(1),
	}
	e.output.addFlag(cmd)
	cmd.Flags().BoolVarP(&e.follow, "follow", "f", false, "go on until interrupted")
	cmd.Flags().BoolVarP(&e.follow, "watch", "w", false, "the same as --follow")
	timeFlag(cmd, &e.since, "since", "leave out what is older than this `TIME`: how long ago, such as 10m, or a day or an RFC 3339 time")
	cmd.Flags().StringVar(&e.cursor, "cursor", "", "start after the event that has this `CURSOR`")
	return clientCommand(cmd, e.parse, e.run)
}

func (e *eventsRun) run(ctx context.Context, s *session) error {
	c := s.scope(e.kind)
	filter := client.Filter{Kind: e.kind, Name: e.name, Cursor: e.cursor, AllTenants: s.spansTenants(e.kind)}
	if e.name != "" {
		// What is deleted has a history too, which is then sought in every tenant.
		if t, err := s.find(ctx, e.kind, e.name); err == nil {
			c, filter.AllTenants = t.client, false
		} else if !client.HasCode(err, events.CodeNotFound) {
			return err
		}
	}
	source := c.Replay
	if e.follow {
		source = c.Watch
	}
	found := false
	for event, err := range source(ctx, filter) {
		found = true
		if e.follow && ctx.Err() != nil {
			return nil
		}
		if err == nil && !event.Time.Before(e.since) {
			err = e.write(s.out, event, filter.AllTenants)
		}
		if err != nil {
			return err
		}
	}
	if !found && e.name != "" && e.cursor == "" {
		return refusal(e.kind, e.name, events.CodeNotFound, "it does not exist, and no history of it is kept")
	}
	return nil
}

func (e *eventsRun) write(w io.Writer, event events.Event, withTenant bool) error {
	if e.output != "" {
		return e.output.writeNext(w, event)
	}
	name, text := event.Subject, event.Summary
	// A kind that only a later release knows is shown without detail.
	if o, err := event.Object(); err == nil {
		if text = e.story.tell(event, o); withTenant {
			name = o.Head().Metadata.Tenant + "/" + name
		}
	}
	if isBare(event, text) {
		return nil
	}
	line := fmt.Sprintf("%s  %-24s  %-18s  %s", event.Time.Local().Format("2006-01-02 15:04:05.000"), event.Kind()+" "+name, event.What(), text)
	_, err := fmt.Fprintln(w, printable(strings.TrimRight(line, " ")))
	return err
}

// story has, by uid, what each resource's last event left it waiting for.
type story map[string]string

// tell says what an event brought. Events that an earlier release wrote have no
// summary, and show what the resource waits for if that has changed.
func (s story) tell(event events.Event, o api.Object) string {
	uid, waits := o.Head().Metadata.UID, detail(events.Progressed, o)
	before := s[uid]
	if s[uid] = waits; waits == "" {
		delete(s, uid)
	}
	switch {
	case event.What() != events.Progressed:
		return detail(event.What(), o)
	case event.Summary == "" && waits != before:
		return waits
	}
	return event.Summary
}

// isBare is true of a step in the bookkeeping, which tells a person nothing.
func isBare(event events.Event, text string) bool {
	return event.What() == events.Progressed && text == ""
}

// detail says in a few words what an event brought.
func detail(what events.What, o api.Object) string {
	switch what {
	case events.Created, events.Updated, events.Deleting, events.Removed:
		return ""
	case events.Deleted:
		return unerased(o)
	case events.HealthChanged:
		return explain(o.Common().Condition(api.ConditionHealthy))
	case events.MaintenanceScheduled, events.MaintenanceStarted, events.MaintenanceEnded:
		return o.Common().Condition(api.ConditionMaintenance).Message
	}
	switch o := o.(type) {
	case *api.Host:
		switch what {
		case events.Claimed, events.Adopted:
			return "by " + kinds.Owner(o.Status.Owner)
		case events.Reserved:
			return "for " + resource.ReservedFor(o)
		case events.Wiped, events.Retired:
			return resource.Evidence(o)
		case events.HardwareChanged:
			return hardwareDifferences(o)
		}
	case *api.InstancePool:
		if s := &o.Status; s.Phase == api.PhaseReady && s.ObservedGeneration == o.Metadata.Generation && s.Outdated+s.Unhealthy > 0 {
			return s.Condition(api.ConditionReady).Message
		}
	case *api.Instance:
		if text, known := instanceDetail(what, &o.Status); known {
			return text
		}
	}
	if speaksOfOldSpec(o) {
		return ""
	}
	_, text := obstacle(o)
	return text
}

// unerased says what became of the host of an instance that ended with no evidence of a wipe.
func unerased(o api.Object) string {
	i, isInstance := o.(*api.Instance)
	if !isInstance || i.Status.LastWipe != nil || i.Status.Attempts.Serial == 0 && i.Status.AdoptedAt.IsZero() {
		return ""
	}
	return i.Status.Condition(api.ConditionProvisioned).Message
}

func instanceDetail(what events.What, status *api.InstanceStatus) (text string, known bool) {
	switch what {
	case events.HostAssigned, events.Adopted:
		return orZero(status.Host).Name, true
	case events.AddressDiscovered:
		return status.PrimaryAddress, true
	case events.Ready:
		return strings.TrimSpace(status.PrimaryAddress + " " + status.ExternalAddress + "  " + status.Condition(api.ConditionExternallyReachable).Message), true
	case events.DeployFailed:
		if failures := status.Attempts.Failures; len(failures) > 0 {
			return failures[len(failures)-1].Cause, true
		}
	case events.RemediationRequested:
		return string(orZero(status.Remediation).Strategy), true
	case events.Provisioned, events.NetworkAttached, events.NetworkDetached, events.PoweredOn, events.PoweredOff, events.Stopped:
		return "", true
	case events.Wiped:
		return resource.EvidenceOf(orZero(status.LastWipe)), true
	}
	return "", false
}
