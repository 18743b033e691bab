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
		Use:     "capacity",
		Short:   "Count the free hosts of each type",
		Long:    "Count the hosts of each type that could be claimed now. The operator also sees the total, and why the others are not free.",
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
	if operator {
		rows[0] = append(rows[0], "TOTAL", "NOT FREE")
	}
	for _, counts := range all {
		row := []string{counts.HostType, strconv.Itoa(counts.Free)}
		if operator {
			var causes []string
			for _, cause := range slices.Sorted(maps.Keys(counts.NotFree)) {
				causes = append(causes, fmt.Sprint(counts.NotFree[cause], " ", cause))
			}
			row = append(row, strconv.Itoa(counts.Total), strings.Join(causes, ", "))
		}
		rows = append(rows, row)
	}
	return rows
}
