package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/audit"
)

const formatCSV format = "csv"

// exportFormat is the value of -o for what may go into a spreadsheet.
type exportFormat struct{ format }

func (f *exportFormat) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print csv, json or yaml, not text")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"csv", "json", "yaml"}, noFiles)) // the flag exists
}

func (f *exportFormat) Set(value string) error {
	if f.format.Set(value) != nil && f.format != formatCSV {
		return errors.New("want csv, json or yaml")
	}
	return nil
}

func timeFlag(cmd *cobra.Command, into *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
			*into = time.Now().Add(-ago)
			return nil
		}
		if *into, err = audit.ParseTime(text); err != nil {
			return fmt.Errorf("%w, or how long ago, such as 90m", err)
		}
		return nil
	})
}

type auditRun struct {
	subject
	filter events.AuditFilter
	output exportFormat
	verify bool
	expect string
}

func auditCommand() *cobra.Command {
	var a auditRun
	cmd := &cobra.Command{
		Use:   "audit [KIND [NAME]]",
		Short: "Print the audit trail: who did what, and who had which host",
		Long: "Print the audit trail, oldest first. A tenant's admin reads the tenant's part, and the operator's admin all of it.\n" +
			"With -o json, each line is one entry. A TIME is a month, a day, an RFC 3339 time, or how long ago, such as 24h. Months and days begin in UTC.",
		Example: `  metalbus audit --host host-3 --since 2030-03-14 --until 2030-03-15
  metalbus audit instance web-1 --type instance.deleting
  metalbus audit --host host-3 --type host.wiped
  metalbus audit --verify`,
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: kindThenNames(1),
	}
	a.output.addFlag(cmd)
	timeFlag(cmd, &a.filter.Since, "since", "begin at this `TIME`")
	timeFlag(cmd, &a.filter.Until, "until", "end before this `TIME`")
	cmd.Flags().StringVar(&a.filter.Host, "host", "", "only entries about this `HOST`, with the claim that was in force at --since")
	cmd.Flags().StringVar(&a.filter.Member, "member", "", "only what this `MEMBER` asked for")
	cmd.Flags().StringVar(&a.filter.Type, "type", "", "only entries of this `TYPE`, such as host.wiped, or of a group, such as access")
	cmd.Flags().BoolVar(&a.verify, "verify", false, "check that no entry was removed or changed, with the operator's context")
	cmd.Flags().StringVar(&a.expect, "expect", "", "with --verify, a `HASH` from an earlier check that the chain must still have")
	return clientCommand(cmd, a.prepare, a.run)
}

func (a *auditRun) prepare(args []string) error {
	if err := a.parse(args); err != nil {
		return err
	}
	if a.kind == hostKind && a.name != "" { // the entries of its custody are about its instances
		a.filter.Host = a.name
	} else {
		a.filter.Kind, a.filter.Name = a.kind.Token(), a.name
	}
	switch {
	case a.verify && (a.filter != events.AuditFilter{} || a.output.format == formatCSV):
		return errors.New("--verify checks the whole trail, so it takes no filter, and prints no CSV")
	case !a.verify && a.expect != "":
		return errors.New("--expect needs --verify")
	}
	return nil
}

func (a *auditRun) run(ctx context.Context, s *session) error {
	if a.verify {
		return a.check(ctx, s)
	}
	a.filter.Tenant = s.tenant
	found := false
	for e, err := range s.client.Audit(ctx, a.filter) {
		if err == nil && !found && a.output.format == formatCSV {
			err = audit.WriteCSV(s.out, audit.Columns)
		}
		if found = true; err == nil {
			err = a.write(s.out, e, s.operator())
		}
		if err != nil {
			return err
		}
	}
	if !found && a.output.format == formatCSV {
		return audit.WriteCSV(s.out, audit.Columns)
	}
	if !found && a.output.format == "" {
		fmt.Fprintln(s.err, "No entry matches.")
	}
	return nil
}

func (a *auditRun) write(w io.Writer, e events.AuditEntry, withTenant bool) error {
	if a.output.format == formatCSV {
		return audit.WriteCSV(w, audit.EntryRow(e))
	}
	if a.output.format != "" {
		return a.output.writeNext(w, e)
	}
	about := e.Name
	if withTenant && e.Kind != hostKind.Token() {
		about = strings.TrimSuffix(e.Tenant+"/"+e.Name, "/")
	}
	if e.Host != "" && e.Kind != hostKind.Token() {
		about += " on " + e.Host
	}
	line := fmt.Sprintf("%s  %-22s  %-28s  %-20s  %s", e.Time.UTC().Format("2006-01-02 15:04:05Z"), e.Type, about, cmp.Or(e.AuthID, e.Service, "-"), audit.Details(e))
	_, err := fmt.Fprintln(w, printable(strings.TrimRight(line, " ")))
	return err
}

func (a *auditRun) check(ctx context.Context, s *session) error {
	found, err := s.client.VerifyAudit(ctx, a.expect)
	switch {
	case err != nil:
	case a.output.format != "":
		err = a.output.write(s.out, found)
	case len(found.Problems) == 0:
		fmt.Fprintf(s.out, "Entries %d to %d are whole. The last has the hash %s\n", found.First, found.Last, found.Hash)
	}
	if err == nil && len(found.Problems) > 0 {
		return errors.New("the audit trail is damaged:\n" + strings.Join(found.Problems, "\n"))
	}
	return err
}
