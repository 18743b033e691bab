package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

var tenantKind = api.KindOf(&api.Tenant{})

func tenantCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tenant",
		Short: "Create tenants, and give and revoke their credentials and tokens",
		Long: `These commands are the operator's. They use the context in --context or
$` + contextVariable + `, else ` + operatorContext + `, or log in with the key of --config.
Credentials and tokens from here belong to the members that a tenant begins with;
for others, use member. To list, edit and delete tenants, use get,
apply and delete.`,
	}
	cmd.AddCommand(createTenantCommand(), credentialsCommand(), tokenCommand(), tokensCommand(), revokeCommand())
	return cmd
}

// tenantRun is one tenant or member command, and the login that it uses.
type tenantRun struct {
	cmd *cobra.Command
	// name is the tenant's. member is empty in a tenant command.
	name, member string
	// from is the file that settings came from.
	from     string
	settings client.Context
	// keys is set if the login comes from a configuration.
	keys   *account.Keys
	client *client.Client
}

// operatorCommand makes cmd run on the tenant that its argument names.
func operatorCommand(cmd *cobra.Command, run func(context.Context, *tenantRun) error) *cobra.Command {
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = namesOf(1, tenantKind)
	}
	return withLogin(cmd, operatorContext, func(r *tenantRun, args []string) error {
		if r.name = args[0]; r.settings.Tenant != api.Fleet {
			return usageError("this needs the operator's context, and %s is tenant %s's", r.from, r.settings.Tenant)
		}
		return checkName("tenant", r.name)
	}, run)
}

func checkName(what, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return usageError("%s %.80q: a name is at most 63 lower-case letters, digits and inner hyphens", what, name)
	}
	return nil
}

// withLogin makes cmd run with a context or the key. aim says whom it is about.
func withLogin(cmd *cobra.Command, fallback string, aim func(*tenantRun, []string) error, run func(context.Context, *tenantRun) error) *cobra.Command {
	configFile := cmd.Flags().String("config", "", "log in with the key of this configuration `FILE`, in place of a context")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "give up after this long")
	if cmd.Args == nil {
		cmd.Args = cobra.ExactArgs(1)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		r := &tenantRun{cmd: cmd, from: cmp.Or(*configFile, contextPath(cmd, fallback))}
		if *configFile != "" {
			err = r.loadConfig()
		} else {
			r.settings, err = loadContext(r.from)
		}
		if err == nil {
			err = aim(r, args)
		}
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		defer func() {
			if r.client != nil {
				r.client.Close()
			}
		}()
		return run(ctx, r)
	}
	return cmd
}

func (r *tenantRun) loadConfig() error {
	c, err := config.Load(r.from)
	if err != nil {
		return usageError("%w", err)
	}
	if !c.NATS.HasKey() {
		return usageError("configuration %s: without nats.keyFile, tenants have no accounts", r.from)
	}
	r.settings = client.Context{URL: strings.Join(c.NATS.URLs, ","), Tenant: api.Fleet, CA: c.NATS.CAFile}
	if c.NATS.Embedded() {
		r.settings.URL = bus.LocalURL(c.NATS.Listen)
	}
	r.keys, err = account.KeysOf(c.NATS)
	return err
}

func (r *tenantRun) connect() error {
	if r.client != nil {
		return nil
	}
	var options []nats.Option
	if r.keys != nil {
		creds, err := r.keys.KeyCredentials()
		if err != nil {
			return err
		}
		options = append(options, nats.UserCredentialBytes(creds))
	}
	var err error
	if r.client, err = connect(r.settings, r.from, options...); err == nil && r.client.ReadOnly() {
		return refusal(tenantKind, r.name, events.CodeForbidden, "the credentials of %s are read-only", r.from)
	}
	return err
}

// change edits the Tenant as it is stored, which is nil if there is none, and
// returns once the accounts follow it.
func (r *tenantRun) change(ctx context.Context, edit func(stored *api.Tenant) (*api.Tenant, error)) (events.Outcome, error) {
	if err := r.connect(); err != nil {
		return events.Outcome{}, err
	}
	for refused := int64(-1); ; {
		found, err := r.client.Get(ctx, tenantKind, r.name)
		if err != nil && !client.HasCode(err, events.CodeNotFound) {
			return events.Outcome{}, err
		}
		stored, _ := found.Object.(*api.Tenant)
		next, err := edit(stored)
		if err != nil {
			return events.Outcome{}, err
		}
		outcome, err := r.client.Apply(ctx, next)
		if client.HasCode(err, events.CodeConflict) && next.Metadata.Generation != refused {
			refused = next.Metadata.Generation // someone else came first, unless it happens again
			continue
		}
		if err == nil {
			err = r.awaitAccounts(ctx, outcome)
		}
		return outcome, err
	}
}

// awaitAccounts waits until the tenant's NATS accounts show the change. The client's
// Wait would not do for a tenant that is being deleted, which never becomes ready.
func (r *tenantRun) awaitAccounts(ctx context.Context, outcome events.Outcome) error {
	var ready api.Condition
	explain := func(err error) error {
		if ready.Status == api.False {
			return fmt.Errorf("tenant %s is not ready: %s: %w", r.name, ready.Message, err)
		}
		return err
	}
	for event, err := range r.client.Watch(ctx, client.Filter{Kind: tenantKind, Name: r.name}) {
		if err != nil {
			return explain(err)
		}
		o, err := event.Object()
		if err != nil {
			return err
		}
		status := o.Common()
		ready = status.Condition(api.ConditionReady)
		waitsToGo := status.Phase == api.PhaseDeleting && status.IsTrue(api.ConditionAccountCurrent)
		settled := status.ObservedGeneration >= outcome.Generation && (status.Phase == api.PhaseReady || waitsToGo)
		if o.Head().Metadata.UID == outcome.UID && (settled || status.Phase == api.PhaseDeleted) {
			return nil
		}
	}
	return explain(cmp.Or(ctx.Err(), errors.New("the tenant's events have ended")))
}

// sameFile is false if either does not exist.
func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
