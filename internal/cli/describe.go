package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const recentEvents = 15

type describeRun struct {
	selection
	output format
}

func describeCommand() *cobra.Command {
	var d describeRun
	cmd := &cobra.Command{
		Use:     "describe KIND [NAME...] | KIND/NAME...",
		Short:   "Say what a resource waits for, with its conditions and recent events",
		Example: "  metalbus describe instance web-1",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: kindThenNames(math.MaxInt),
	}
	d.output.addFlag(cmd)
	d.addFlag(cmd, "describe only what matches")
	return clientCommand(cmd, d.parse, d.run)
}

func (d *describeRun) run(ctx context.Context, s *session) error {
	if d.output != "" {
		return (&getRun{selection: d.selection, output: listFormat{format: d.output}}).run(ctx, s)
	}
	all, err := d.read(ctx, s)
	if err == nil && len(all) == 0 {
		fmt.Fprintln(s.err, d.none())
	}
	for i, item := range all {
		if i > 0 {
			fmt.Fprint(s.out, "\n\n")
		}
		if err := describe(ctx, s, item); err != nil {
			return err
		}
	}
	return err
}

func describe(ctx context.Context, s *session, item found) error {
	history := [][]string{{"AGE", "EVENT", "DETAIL"}}
	// What the operator shares comes without its history.
	if !item.shared() {
		told := story{}
		for event, err := range item.client.Replay(ctx, client.Filter{Kind: item.kind, Name: item.name}) {
			if err != nil {
				return err
			}
			if o, err := event.Object(); err == nil && o.Head().Metadata.UID == item.uid {
				if text := told.tell(event, o); !isBare(event, text) {
					history = append(history, []string{age(event.Time), string(event.What()), text})
				}
			}
		}
	}
	history = slices.Delete(history, 1, max(1, len(history)-recentEvents))
	if err := writeTable(s.out, "", facts(item.Object)); err != nil {
		return err
	}
	if err := writeSpec(s.out, item.JSON); err != nil {
		return err
	}
	for _, section := range []struct {
		title string
		rows  [][]string
	}{{"Parts", partRows(item.Object)}, {"Ports", portRows(item.Object)}, {"Conditions", conditionRows(item.Object)}, {"Events", history}} {
		if len(section.rows) < 2 {
			continue
		}
		fmt.Fprintf(s.out, "\n%s:\n", section.title)
		if err := writeTable(s.out, "  ", section.rows); err != nil {
			return err
		}
	}
	return nil
}

func facts(o api.Object) [][]string {
	meta := o.Head().Metadata
	title, text := obstacle(o)
	all := slices.Concat([]column{
		{"Name", meta.Name}, {"Kind", o.Head().Kind}, {"Tenant", meta.Tenant}, {"Phase", string(o.Common().Phase)}, {title, text},
	}, columns(o), wideColumns(o), hardwareFacts(o), []column{
		{"Labels", kinds.Pairs(meta.Labels)}, {"Annotations", kinds.Pairs(meta.Annotations)},
		{"Made for", strings.TrimSpace(orZero(meta.Owner).Kind + " " + orZero(meta.Owner).Name)},
		{"UID", meta.UID}, {"Created", meta.CreatedAt.Format(time.RFC3339)},
	})
	if host, ok := o.(*api.Host); ok {
		all = append(all, column{"External ID", host.Status.ExternalID}, column{"Last error", orZero(host.Status.LastError).Message})
		if wipe := host.Status.LastWipe; wipe != nil {
			all = append(all, column{"Last wipe", strings.TrimSpace(wipe.FinishedAt.Format(time.RFC3339) + " " + resource.Evidence(host))})
		}
	}
	if instance, ok := o.(*api.Instance); ok {
		all = append(all, column{"Set up by hand", notOnConfigDrive(&instance.Status)})
	}
	if meta.Deletion != nil {
		all = append(all, column{"Deleting since", meta.Deletion.RequestedAt.Format(time.RFC3339)},
			column{"Held by", strings.Join(o.Common().HeldBy, ", ")})
	}
	var rows [][]string
	for _, fact := range all {
		if fact.Value != "" {
			rows = append(rows, []string{fact.Title + ":", fact.Value})
		}
	}
	return rows
}

// notOnConfigDrive names the attachments that the installed system was not told of.
func notOnConfigDrive(status *api.InstanceStatus) string {
	var added []string
	for _, a := range status.NetworkAttachments {
		if a.AddedToInstall != 0 && a.AddedToInstall == orZero(status.Install).Serial {
			added = append(added, strings.TrimSpace(a.ReservedAddress+" on "+link(a)))
		}
	}
	if len(added) == 0 {
		return ""
	}
	return strings.Join(added, ", ") + ", since it came after the system was installed"
}

func writeSpec(w io.Writer, encoded json.RawMessage) error {
	var parts struct {
		Spec json.RawMessage `json:"spec"`
	}
	if err := json.Unmarshal(encoded, &parts); err != nil || string(parts.Spec) == "{}" {
		return err
	}
	var spec strings.Builder
	if err := formatYAML.write(&spec, parts.Spec); err != nil {
		return err
	}
	fmt.Fprintln(w, "\nSpec:")
	for line := range strings.Lines(spec.String()) {
		fmt.Fprintln(w, " ", printable(strings.TrimSuffix(line, "\n")))
	}
	return nil
}

func portRows(o api.Object) (rows [][]string) {
	switch o := o.(type) {
	case *api.Instance:
		rows = append(rows, []string{"INTERFACE", "MAC", "SUBNET", "ADDRESS", "PRIMARY", "FILTERED AT", "BOND", "VLAN", "IPV6", "DNS NAME"})
		for _, a := range o.Status.NetworkAttachments {
			bond, vlan := "", ""
			if a.Bond != nil {
				bond = string(a.Bond.Mode) + " of " + strings.Join(a.Bond.Interfaces, ", ")
			}
			if a.VLAN != 0 {
				vlan = strconv.Itoa(a.VLAN)
			}
			rows = append(rows, []string{a.Interface, a.MAC, a.Subnet, a.Address, strconv.FormatBool(a.Primary), a.Enforcement, bond, vlan, a.IPv6Address, a.DNSName})
		}
	case *api.Host:
		rows = append(rows, []string{"INTERFACE", "MAC", "SWITCH PORT", "PROVISIONING", "BOND"})
		for _, i := range o.Status.Interfaces {
			rows = append(rows, []string{i.Name, i.MAC, i.SwitchPort, strconv.FormatBool(i.Provisioning), strings.TrimSpace(i.Bond + " " + string(i.BondMode))})
		}
	}
	return rows
}

func conditionRows(o api.Object) [][]string {
	rows := [][]string{{"TYPE", "STATUS", "AGE", "REASON", "MESSAGE"}}
	for _, c := range o.Common().Conditions {
		rows = append(rows, []string{c.Type, string(c.Status), age(c.LastTransitionTime), c.Reason, c.Message})
	}
	return rows
}
