package cli

import (
	"context"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

func quotaCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "quota",
		Short:   "Show what the tenant may have, and what it uses",
		Long:    "Show the tenant's limits on hosts of each type, on resources of each kind, on storage and on its audit trail, with its use and its reserved hosts.",
		Example: "  metalbus quota\n  metalbus quota --tenant demo --context .metalbus/operator.json",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	output.addFlag(cmd)
	return clientCommand(cmd, func([]string) error { return nil }, func(ctx context.Context, s *session) error {
		c := s.scope(api.Kind{})
		if c.Tenant() == api.Fleet {
			return usageError("the operator has no quota: name a tenant with --tenant")
		}
		quota, err := c.Quota(ctx)
		switch {
		case err != nil:
			return err
		case output != "":
			return output.write(s.out, quota)
		}
		return writeTable(s.out, "", quotaRows(quota))
	})
}

func quotaRows(quota events.Quota) [][]string {
	rows := [][]string{{"RESOURCE", "USED", "LIMIT", "RESERVED"}}
	add := func(name string, a events.Allowance, shown func(int64) string, reserved string) {
		limit := "none"
		if a.Limit != nil {
			limit = shown(*a.Limit)
		}
		rows = append(rows, []string{name, shown(a.Used), limit, reserved})
	}
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, a := range quota.Hosts {
		add("hosts of type "+a.Name, a, count, strconv.Itoa(a.Reserved))
	}
	for _, a := range quota.Kinds {
		add(a.Name, a, count, "")
	}
	size := func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
	add("storage", quota.Storage, size, "")
	add("audit trail", quota.Audit, size, "")
	return rows
}
