package cli

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func listMembersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [NAME]",
		Short: "List the members, or one member's credentials and tokens, with their last use",
		Long: `A last use can be up to an hour behind. Credentials that an earlier release issued,
or the key without a server, are listed from their first use.`,
		Example: "  metalbus member list\n  metalbus member list ci",
		Args:    cobra.MaximumNArgs(1),
	}
	var output format
	output.addFlag(cmd)
	return onMember(cmd, func(ctx context.Context, r *tenantRun) error {
		logins, err := r.inTenant().Logins(ctx, r.member)
		switch {
		case err != nil:
			return err
		case r.member != "" && output != "":
			return output.write(cmd.OutOrStdout(), logins)
		case r.member != "":
			return writeTable(cmd.OutOrStdout(), "", loginRows(logins))
		}
		items, _, err := r.inTenant().List(ctx, member.Kind, client.ListOptions{})
		if err != nil {
			return err
		}
		members := withLogins(items, logins)
		if output != "" {
			return output.write(cmd.OutOrStdout(), members)
		}
		return writeTable(cmd.OutOrStdout(), "", memberRows(members))
	})
}

type listedMember struct {
	Name   string         `json:"name"`
	Role   api.Role       `json:"role"`
	Email  string         `json:"email,omitempty"`
	Group  string         `json:"group,omitempty"`
	Logins []events.Login `json:"logins"`
}

func withLogins(items []client.Resource, logins []events.Login) []listedMember {
	byMember, members := map[string][]events.Login{}, []listedMember{}
	for _, login := range logins {
		byMember[login.Member] = append(byMember[login.Member], login)
	}
	for _, item := range items {
		if m := item.Object.(*api.Member); !resource.Deleting(m) {
			members = append(members, listedMember{
				Name: m.Metadata.Name, Role: m.Spec.Role, Email: m.Spec.Email, Group: m.Spec.Group, Logins: append([]events.Login{}, byMember[m.Metadata.Name]...),
			})
		}
	}
	return members
}

func memberRows(members []listedMember) [][]string {
	rows := [][]string{{"NAME", "ROLE", "SIGNS IN AS", "CREDENTIALS", "TOKENS", "LAST USED"}}
	for _, m := range members {
		count, last := map[string]int{}, time.Time{}
		for _, login := range m.Logins {
			if count[login.Type]++; login.LastUsed.After(last) {
				last = login.LastUsed
			}
		}
		rows = append(rows, []string{
			m.Name, string(m.Role), cmp.Or(m.Email, m.Group), strconv.Itoa(count[events.LoginCredentials]), strconv.Itoa(count[events.LoginToken]), timeOrNever(last),
		})
	}
	return rows
}

func loginRows(logins []events.Login) [][]string {
	rows := [][]string{{"ID", "TYPE", "ISSUED BY", "CREATED", "EXPIRES", "LAST USED", "NOTE"}}
	for _, l := range logins {
		rows = append(rows, []string{l.ID, l.Type, l.IssuedBy, timeOrNever(l.CreatedAt), timeOrNever(l.Expires), timeOrNever(l.LastUsed), l.Note})
	}
	return rows
}

func timeOrNever(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.UTC().Format(time.RFC3339)
}
