package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// issuing holds the flags of a command that writes credentials.
type issuing struct {
	out, url, note     string
	readOnly, portable bool
	expires            time.Duration
}

func (i *issuing) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&i.out, "out", ".", "`DIR` to write to, or the context file's path if it ends in .json")
	flags.StringVar(&i.out, "dir", ".", "the same as --out")
	flags.Lookup("dir").Hidden = true
	flags.StringVar(&i.url, "url", "", "`URL` at which the tenant reaches NATS (default the operator's)")
	flags.StringVar(&i.note, "note", "", "`TEXT` to know the credentials by in the list")
	flags.BoolVar(&i.portable, "portable", false, "use relative paths in the context, so that the files can move together")
	flags.DurationVar(&i.expires, "expires", 0, "end the credentials after this long, such as 720h (default never); they end with your own at the latest")
}

// addTenantFlags is for a command that names no member.
func (i *issuing) addTenantFlags(cmd *cobra.Command) {
	i.addFlags(cmd)
	cmd.Flags().BoolVar(&i.readOnly, "read-only", false, "allow queries and subscriptions, but no requests")
}

func (i *issuing) plan(r *tenantRun) (install.Handout, error) {
	if i.expires < 0 {
		return install.Handout{}, usageError("--expires: must not be negative")
	}
	for text := range strings.SplitSeq(i.url, ",") {
		if u, err := url.Parse(text); i.url != "" && (err != nil || u.Host == "" || u.User != nil) {
			return install.Handout{}, usageError("--url: must be like tls://metal.example:4222, with no user")
		}
	}
	path := i.out
	if filepath.Ext(path) != ".json" {
		name := cmp.Or(r.member, r.name)
		if i.readOnly {
			name += ".read-only"
		}
		path = filepath.Join(path, name+".json")
	}
	if stem := strings.TrimSuffix(path, ".json"); sameFile(path, r.from) || sameFile(stem+".creds", r.settings.Creds) {
		return install.Handout{}, usageError("that would replace the login of %s, which is in use; choose another --out", r.from)
	}
	handout, err := install.PlanHandout(install.Login{
		URL: cmp.Or(i.url, r.settings.URL), Tenant: r.name, CA: r.settings.CA, ContextFile: path, Portable: i.portable,
	})
	if err != nil {
		return handout, usageError("%w", err)
	}
	return handout, nil
}

func (i *issuing) write(r *tenantRun, handout install.Handout, sign func(signing.Grant) (string, error)) error {
	grant := signing.Grant{Tenant: r.name, Member: r.member, Note: i.note, ReadOnly: i.readOnly}
	if i.expires > 0 {
		grant.Expires = time.Now().Add(i.expires)
	}
	creds, err := signing.Issue(grant, sign)
	if err != nil {
		return err
	}
	claims, err := signing.Claims(creds)
	if err != nil {
		return err
	}
	written, err := handout.Write(creds)
	if err != nil {
		return err
	}
	out := r.cmd.OutOrStdout()
	fmt.Fprintf(out, "Context:      %s\nCredentials:  %s\n", handout.ContextFile(), written.Creds)
	if written.CA != "" {
		fmt.Fprintf(out, "CA:           %s\n", written.CA)
	}
	if claims.Expires != 0 {
		fmt.Fprintf(out, "Expires:      %s\n", describeEnd(time.Unix(claims.Expires, 0), grant.Expires))
	}
	fmt.Fprintf(out, "User:         %s\n\n  metalbus get instances --context %s\n", claims.Subject, shellWord(handout.ContextFile()))
	return nil
}

// describeEnd says when something that was issued ends, and why if that is sooner than asked.
func describeEnd(given, asked time.Time) string {
	text := given.UTC().Format(time.RFC3339)
	if asked.IsZero() || given.Unix() < asked.Unix() {
		text += ", with the credentials that you used"
	}
	return text
}

func (r *tenantRun) remoteSigner(ctx context.Context) func(signing.Grant) (string, error) {
	return func(grant signing.Grant) (string, error) { return signing.Ask(ctx, r.client.Conn(), grant) }
}

// signOffline needs no server, but asks one that is there whether the member still is.
func (r *tenantRun) signOffline(grant signing.Grant) (string, error) {
	sign := func(grant signing.Grant) (string, error) { return r.keys.SignFirst(member.Fleet(), grant) }
	probe, err := signing.Issue(signing.Grant{ReadOnly: grant.ReadOnly, Expires: time.Now().Add(time.Minute)}, sign)
	if err != nil {
		return "", err
	}
	c, err := client.Connect(r.settings, nats.UserCredentialBytes(probe))
	if errors.Is(err, nats.ErrAuthorization) {
		return "", refusal(tenantKind, r.name, events.CodeForbidden,
			"its first member has been removed or revoked: use `metalbus member add` and `metalbus member credentials`, with the same --config")
	} else if err == nil {
		c.Close()
	}
	return sign(grant)
}

func credentialsCommand() *cobra.Command {
	var i issuing
	cmd := &cobra.Command{
		Use:   "credentials NAME",
		Short: "Write new credentials and a context file for a tenant",
		Long: `Writes NAME.creds, for any NATS client, and NAME.json, for --context. Earlier
credentials keep working. The tenant fleet is the operator; with --config, its
credentials need no running server.`,
		Example: `  metalbus tenant credentials acme --out acme --portable --url tls://metal.example:4222
  metalbus tenant credentials acme --read-only`,
	}
	i.addTenantFlags(cmd)
	return operatorCommand(cmd, func(ctx context.Context, r *tenantRun) error {
		handout, err := i.plan(r)
		if err != nil {
			return err
		}
		if r.name == api.Fleet && r.keys != nil {
			return i.write(r, handout, r.signOffline)
		}
		if err := r.connect(); err != nil {
			return err
		}
		return i.write(r, handout, r.remoteSigner(ctx))
	})
}

func createTenantCommand() *cobra.Command {
	var i issuing
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a tenant, and write its credentials and context file",
		Long: `Creates the Tenant, waits until it is ready, and writes NAME.creds, for any NATS
client, and NAME.json, for --context. A name that is taken is refused, so that
nobody is let into another's tenant by mistake.`,
		Example: "  metalbus tenant create acme --quota instance=10,externalip=2",

		ValidArgsFunction: cobra.NoFileCompletions,
	}
	i.addTenantFlags(cmd)
	asked := cmd.Flags().StringToInt("quota", nil, "the most resources of a kind, as `KIND=N`; may be repeated")
	hostQuota := cmd.Flags().StringToInt("host-quota", nil, "the most instances on a type of host, as `TYPE=N`; may be repeated")
	storage := cmd.Flags().String("storage", "", "the `SIZE` that its resources and their history may take, such as 64MiB")
	return operatorCommand(cmd, func(ctx context.Context, r *tenantRun) error {
		bytes, err := humanize.ParseBytes(cmp.Or(*storage, "0"))
		if err != nil || bytes > math.MaxInt64 || bytes == 0 && *storage != "" {
			return usageError("--storage: must be a size such as 64MiB")
		}
		quota := map[string]int{}
		for word, most := range *asked {
			kind, err := parseKind(word)
			if err != nil {
				return err
			}
			quota[kind.Name] = most
		}
		handout, err := i.plan(r)
		if err != nil {
			return err
		}
		taken := refusal(tenantKind, r.name, events.CodeConflict, "it exists; for more credentials, run `metalbus tenant credentials %s`", r.name)
		outcome, err := r.change(ctx, func(stored *api.Tenant) (*api.Tenant, error) {
			if stored != nil {
				return nil, taken
			}
			spec := api.TenantSpec{Quota: quota, HostQuota: *hostQuota, StorageBytes: int64(bytes)}
			return &api.Tenant{Header: api.Header{Metadata: api.Metadata{Name: r.name}}, Spec: spec}, nil
		})
		if err != nil {
			return err
		}
		if outcome.Result != events.ResultCreated {
			return taken
		}
		fmt.Fprintf(cmd.OutOrStdout(), "tenant %s created\n", r.name)
		return i.write(r, handout, r.remoteSigner(ctx))
	})
}
