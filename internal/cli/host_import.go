package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/hostsheet"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const importsAtOnce = 8

type importRun struct {
	erase, adopt, dryRun, wait, insecure bool
	timeout                              time.Duration
	caFile, caBundle                     string
	defaults                             hostsheet.Defaults
	sheet                                *hostsheet.Sheet

	// hosts and secrets are those that existed before, by name.
	hosts   map[string]*api.Host
	secrets map[string]*api.Secret
}

func hostImportCommand() *cobra.Command {
	var r importRun
	cmd := &cobra.Command{
		Use:   "import FILE --erase|--adopt",
		Short: "Enrol the servers that a spreadsheet lists",
		Long: `Enrol the servers that a spreadsheet lists. FILE is CSV, or - for stdin.

It needs the columns name and bmc. It also reads username, password, secret, protocol,
type, rack, row, room, zone, site and label:KEY, and for each port mac, switch,
switch port, port name and bond, with a number from the second port on.

Nothing is sent if any row cannot be read. A row that the server rejects fails the
command, and the others are still imported. Importing again changes nothing.`,
		Example: `  metalbus host import rack-7.csv --erase --type large --dry-run
  metalbus host import rack-7.csv --erase --type large --insecure --wait`,
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.BoolVar(&r.erase, "erase", false, "inspect each new server, erase all its disks and offer it")
	flags.BoolVar(&r.adopt, "adopt", false, "leave each server running, to be adopted")
	flags.BoolVar(&r.dryRun, "dry-run", false, "check each row, and change nothing")
	flags.BoolVar(&r.wait, "wait", false, "show the progress until each host is enrolled or needs you")
	flags.DurationVar(&r.timeout, "timeout", 0, "stop waiting after this long (by default never, since an erase can take a day)")
	flags.StringVar(&r.defaults.HostType, "type", "", "the host `TYPE` of rows that have none")
	flags.StringVar(&r.defaults.Username, "username", "", "the BMC's user `NAME` in rows that have none")
	flags.StringVar(&r.defaults.Secret, "secret", "", "the Secret in fleet, by `NAME`, that has the login of rows without a password")
	flags.StringVar(&r.defaults.Protocol, "protocol", "redfish", "how to reach a BMC whose address does not say: `redfish`, redfish-virtualmedia or ipmi")
	flags.StringVar(&r.caFile, "ca-bundle", "", "a PEM `FILE` with the certificates to trust for the BMCs")
	flags.BoolVar(&r.insecure, "insecure", false, "accept any certificate from the BMCs")
	return clientCommand(cmd, func(args []string) error { return r.read(args[0], cmd.InOrStdin()) }, r.run)
}

func (r *importRun) read(path string, in io.Reader) (err error) {
	if r.erase == r.adopt {
		return errors.New("give either --erase, which erases every disk of each new server, or --adopt, which leaves them running")
	}
	if _, err := resource.ParseBMCAddress(r.defaults.Protocol + "://bmc"); err != nil {
		return errors.New("--protocol must be redfish, redfish-virtualmedia or ipmi")
	}
	if r.caFile != "" {
		bundle, err := os.ReadFile(r.caFile)
		if r.caBundle = string(bundle); err != nil {
			return fmt.Errorf("--ca-bundle: %w", err)
		}
	}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	if r.sheet, err = hostsheet.Read(in, r.defaults); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// imported is what became of a row.
type imported struct {
	result events.Result
	err    error
	done   chan struct{}
}

func (r *importRun) run(ctx context.Context, s *session) (err error) {
	if !s.operator() {
		return refusal(hostKind, "", events.CodeForbidden, "hosts are the operator's: use its context, such as --context %s/operator.json", defaultDir)
	}
	c, rows, start := s.scope(hostKind), r.sheet.Rows, time.Now()
	if len(r.sheet.Ignored) > 0 {
		fmt.Fprintln(s.err, printable("These columns are not used: "+strings.Join(r.sheet.Ignored, ", ")))
	}
	var problems []error
	for _, row := range rows {
		for _, problem := range row.Problems {
			problems = append(problems, fmt.Errorf("row %d: %s", row.Line, problem))
		}
	}
	unread := len(problems) > 0
	if unread && !r.dryRun {
		return usageError("%w\nnothing was imported", errors.Join(problems...))
	}
	rows = slices.DeleteFunc(rows, func(row hostsheet.Row) bool { return len(row.Problems) > 0 })
	if r.hosts, _, err = listByName[*api.Host](ctx, c); err == nil {
		r.secrets, _, err = listByName[*api.Secret](ctx, c)
	}
	if err != nil {
		return err
	}

	counts, results := map[string]int{}, map[string]events.Result{}
	remark := map[bool]string{true: " (dry run)"}[r.dryRun]
	err = r.sendAll(ctx, c, rows, func(i int, result events.Result, err error) {
		row := rows[i]
		if err != nil {
			counts["rejected"]++
			problems = append(problems, fmt.Errorf("row %d: %w", row.Line, err))
			return
		}
		counts[string(result)]++
		results[row.Name] = result
		fmt.Fprintf(s.out, "[%d/%d] host %s %s%s\n", i+1, len(rows), row.Name, result, remark)
	})
	fmt.Fprintf(s.out, "%s: %s%s\n", english.Plural(len(rows), "host", ""), cmp.Or(tally(counts), "none was imported"), remark)
	switch err = errors.Join(append(problems, err)...); {
	case unread:
		return usageError("%w", err)
	case err != nil || r.dryRun || !r.wait:
		return err
	}
	return r.await(ctx, s, start, results)
}

// sendAll reports the rows in order. It stops at an error that is no rejection.
func (r *importRun) sendAll(ctx context.Context, c *client.Client, rows []hostsheet.Row, report func(int, events.Result, error)) error {
	ctx, stop := context.WithCancel(ctx)
	var senders errgroup.Group
	defer func() { stop(); _ = senders.Wait() }() // they give no error
	all := make([]imported, len(rows))
	for i, started := 0, 0; i < len(rows); i++ {
		for ; started < min(i+importsAtOnce, len(rows)); started++ {
			row, sent := &rows[started], &all[started]
			sent.done = make(chan struct{})
			senders.Go(func() error {
				defer close(sent.done)
				sent.result, sent.err = r.send(ctx, c, row)
				return nil
			})
		}
		<-all[i].done
		if _, rejected := errors.AsType[*client.RejectedError](all[i].err); all[i].err != nil && !rejected {
			return fmt.Errorf("row %d: %w\nthe import has stopped there: run it again to go on", rows[i].Line, all[i].err)
		}
		report(i, all[i].result, all[i].err)
	}
	return nil
}

// send checks the host first, so that a rejected row leaves no Secret and changes no password.
func (r *importRun) send(ctx context.Context, c *client.Client, row *hostsheet.Row) (events.Result, error) {
	host, login, err := r.resources(row)
	if err != nil {
		return "", err
	}
	checked, err := dryRun(ctx, c, host)
	if err != nil {
		return "", err
	}
	result := checked.Result
	if login != nil {
		stored, err := dryRun(ctx, c, login)
		if err == nil && stored.Result != events.ResultUnchanged && !r.dryRun {
			_, err = c.Apply(ctx, login)
		}
		if err != nil {
			return "", err
		}
		if result == events.ResultUnchanged && stored.Result != result {
			result = events.ResultUpdated
		}
	}
	switch {
	case r.dryRun || checked.Result == events.ResultUnchanged:
	case checked.Result == events.ResultCreated:
		_, err = c.Apply(ctx, host, client.CreateOnly())
	default:
		_, err = c.Apply(ctx, host)
	}
	return result, err
}

func dryRun(ctx context.Context, c *client.Client, o api.Object) (events.Outcome, error) {
	data, err := json.Marshal(o)
	if err != nil {
		return events.Outcome{}, err
	}
	return c.Check(ctx, api.KindOf(o), o.Head().Metadata.Name, data)
}

// resources gives the row's host and, if it has a password, its Secret. What the row does not say is kept.
func (r *importRun) resources(row *hostsheet.Row) (*api.Host, *api.Secret, error) {
	was := cmp.Or(r.hosts[row.Name], &api.Host{})
	bmc := *cmp.Or(was.Spec.BMC, &api.BMC{})
	refuse := func(code events.Code, format string, args ...any) (*api.Host, *api.Secret, error) {
		return nil, nil, refusal(hostKind, row.Name, code, format, args...)
	}
	if another(was, row) {
		return refuse(events.CodeConflict, "a host of this name has another BMC or other ports: rename the row or, if it is the same server, apply a manifest")
	}
	if stored, _ := resource.ParseBMCAddress(bmc.Address); stored != row.BMC {
		bmc.Address = row.BMC.String()
	}
	if r.insecure || r.caBundle != "" {
		bmc.Insecure, bmc.CABundle = r.insecure, r.caBundle
	}
	var login *api.Secret
	switch bmc.CredentialsSecret = cmp.Or(row.Secret, bmc.CredentialsSecret); {
	case row.Password != "":
		login = &api.Secret{Spec: api.SecretSpec{Data: map[string]string{api.BMCUsernameKey: row.Username, api.BMCPasswordKey: row.Password}}}
		login.Metadata.Name, bmc.CredentialsSecret = "bmc-"+row.Name, "bmc-"+row.Name
	case bmc.CredentialsSecret == "":
		return refuse(events.CodeRequired, "password: is missing: give one, or name a Secret with --secret")
	case r.secrets[bmc.CredentialsSecret] == nil && row.Secret != "":
		return refuse(events.CodeNotFound, "secret: fleet has no Secret of that name")
	}
	if row.HostType == "" && was.Metadata.UID == "" {
		return refuse(events.CodeRequired, "type: is missing: add the column, or give --type")
	}
	host := &api.Host{Spec: api.HostSpec{Enrol: api.EnrolAdopt, BMC: &bmc, HostType: row.HostType, Ports: row.Ports}}
	if r.erase {
		host.Spec.Enrol = api.EnrolErase
	}
	host.Metadata = api.Metadata{Name: row.Name, UID: was.Metadata.UID, Labels: row.Labels}
	for key, value := range was.Metadata.Labels {
		if _, given := row.Labels[key]; !given && !strings.HasPrefix(key, resource.FactPrefix) {
			host.Metadata.Labels[key] = value
		}
	}
	return host, login, nil
}

// another is true if the row seems to be another server than the host of its name.
// Taking the row's BMC would have Metalbus power that one in the host's place. Until the
// back end has logged in to the BMC, a row can still correct anything.
func another(h *api.Host, row *hostsheet.Row) bool {
	if s := h.Status.Stage; h.Status.ExternalID == "" && s != api.StageRetired || s == api.StageRegistering || s == api.StageVerifying {
		return false
	}
	shared := slices.ContainsFunc(h.Status.Interfaces, func(known api.Interface) bool {
		return slices.ContainsFunc(row.Ports, func(p api.HostPort) bool { return p.MAC == known.MAC })
	})
	if h.Spec.BMC == nil {
		return !shared && len(row.Ports) > 0 && len(h.Status.Interfaces) > 0
	}
	stored, _ := resource.ParseBMCAddress(h.Spec.BMC.Address)
	return stored.Host != row.BMC.Host || stored.System != row.BMC.System || stored.Port != row.BMC.Port && stored.IPMI == row.BMC.IPMI
}

func listByName[T api.Object](ctx context.Context, c *client.Client) (all map[string]T, cursor string, err error) {
	var none T
	items, cursor, err := c.List(ctx, api.KindOf(none), client.ListOptions{})
	all = make(map[string]T, len(items))
	for _, item := range items {
		all[item.Object.Head().Metadata.Name] = item.Object.(T)
	}
	return all, cursor, err
}

// tally shows counts as "2 created, 1 unchanged".
func tally(counts map[string]int) string {
	var parts []string
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		if counts[what] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[what], what))
		}
	}
	return strings.Join(parts, ", ")
}
