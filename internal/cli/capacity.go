package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

func capacityCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "capacity",
		Short: "Count the hosts of each type that you could get now",
		Long: "Count the hosts of each type that you could get now: those that are free or reserved for you, within your quota.\n" +
			"The operator sees the hosts that are free for anyone, the total, and why the others are not free.",
		Example: "  metalbus capacity\n  metalbus capacity --context .metalbus/operator.json",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	output.addFlag(cmd)
	return clientCommand(cmd, func([]string) error { return nil }, func(ctx context.Context, s *session) error {
		c := s.scope(api.Kind{})
		all, err := c.Capacity(ctx)
		switch {
		case err != nil:
			return err
		case output != "":
			return output.write(s.out, all)
		case len(all) == 0:
			fmt.Fprintln(s.err, "There are no hosts.")
			return nil
		}
		return writeTable(s.out, "", capacityRows(all, c.Tenant() == api.Fleet))
	})
}

func capacityRows(all []events.Capacity, operator bool) [][]string {
	rows := [][]string{{"TYPE", "FREE"}}
	noted := slices.ContainsFunc(all, func(c events.Capacity) bool { return c.Reserved > 0 || c.LimitedBy != "" })
	if operator {
		rows[0] = append(rows[0], "TOTAL", "NOT FREE")
	} else if noted {
		rows[0] = append(rows[0], "RESERVED", "LIMITED BY")
	}
	for _, counts := range all {
		row := []string{counts.HostType, strconv.Itoa(counts.Free)}
		if operator {
			var causes []string
			for _, cause := range slices.Sorted(maps.Keys(counts.NotFree)) {
				causes = append(causes, fmt.Sprint(counts.NotFree[cause], " ", cause))
			}
			row = append(row, strconv.Itoa(counts.Total), strings.Join(causes, ", "))
		} else if noted {
			row = append(row, strconv.Itoa(counts.Reserved), counts.LimitedBy)
		}
		rows = append(rows, row)
	}
	return rows
}
