package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/audit"
)

func usageCommand() *cobra.Command {
	var (
		period events.UsagePeriod
		output exportFormat
	)
	cmd := &cobra.Command{
		Use:   "usage --from TIME [--to TIME]",
		Short: "Count the hours of instances, reservations and external addresses",
		Long: "Count the hours in a period, by tenant and host type. With -o csv or -o json there is a line for each resource, with its labels.\n" +
			"A TIME is a month, a day or an RFC 3339 time; months and days begin in UTC.",
		Example: "  metalbus usage --from 2030-03 --to 2030-04\n  metalbus usage --from 2030-03 --to 2030-04 -o csv",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	output.addFlag(cmd)
	timeFlag(cmd, &period.From, "from", "begin at this `TIME`")
	timeFlag(cmd, &period.To, "to", "end before this `TIME` (default now)")
	cmd.Flags().BoolVar(&period.TotalsOnly, "totals", false, "with -o, leave out the line for each resource")
	return clientCommand(cmd, func([]string) error {
		if period.From.IsZero() {
			return errors.New("--from is required, as in --from 2030-03")
		}
		return nil
	}, func(ctx context.Context, s *session) error {
		period.Tenant, period.TotalsOnly = s.tenant, period.TotalsOnly || output.format == ""
		usage, err := s.client.Usage(ctx, period)
		if err != nil {
			return err
		}
		if caveat := audit.Caveat(usage); caveat != "" {
			fmt.Fprintf(s.err, "Note: %s.\n", caveat)
		}
		switch {
		case output.format == formatCSV:
			return audit.WriteCSV(s.out, audit.UsageRows(usage, period.TotalsOnly)...)
		case output.format != "":
			return output.write(s.out, usage)
		case len(usage.Totals) == 0:
			fmt.Fprintln(s.err, "Nothing was used in that period.")
			return nil
		}
		return writeTable(s.out, "", usageRows(usage.Totals))
	})
}

// usageRows adds the uid to a name that more than one tenant has had.
func usageRows(totals []events.UsageTotal) [][]string {
	uids, reused := map[string]string{}, map[string]bool{}
	for _, t := range totals {
		if uid, seen := uids[t.Tenant]; seen && uid != t.TenantUID {
			reused[t.Tenant] = true
		}
		uids[t.Tenant] = t.TenantUID
	}
	rows := [][]string{{"TENANT", "KIND", "TYPE", "HOURS", "IDLE"}}
	for _, t := range totals {
		if reused[t.Tenant] {
			t.Tenant += " (" + t.TenantUID + ")"
		}
		idle := ""
		if t.IdleHours > 0 {
			idle = strconv.FormatFloat(t.IdleHours, 'f', 3, 64)
		}
		rows = append(rows, []string{t.Tenant, t.Kind, t.HostType, strconv.FormatFloat(t.Hours, 'f', 3, 64), idle})
	}
	return rows
}
