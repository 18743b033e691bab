package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

var (
	instanceKind = api.KindOf(&api.Instance{})
	poolKind     = api.KindOf(&api.InstancePool{})
	imageKind    = api.KindOf(&api.CatalogImage{})
	hostKind     = api.KindOf(&api.Host{})
)

// parseKind takes a kind in any letter case, singular or plural.
func parseKind(word string) (api.Kind, error) {
	lower := strings.ToLower(word)
	if lower == "pool" || lower == "pools" {
		return poolKind, nil
	}
	for _, kind := range api.Kinds() {
		if lower == kind.Token() || lower == kind.Plural() {
			return kind, nil
		}
	}
	return api.Kind{}, usageError("%w", manifest.UnknownKind(word))
}

// session is a client command's connection, and decides whom it acts for.
type session struct {
	streams
	client *client.Client
	// tenant is the operator's --tenant.
	tenant string
	// simulated is true if the hosts are.
	simulated bool
	// allTenants caches the lists that find reads for the operator, by kind and name.
	allTenants map[api.Kind]map[string][]client.Resource
}

// clientCommand makes cmd run with a session. prepare reads the arguments
// first, so that a mistake in them is reported without a server.
func clientCommand(cmd *cobra.Command, prepare func(args []string) error, run func(context.Context, *session) error) *cobra.Command {
	tenant := cmd.Flags().StringP("tenant", "n", "", "act for this `TENANT`, with the operator's context")
	_ = cmd.RegisterFlagCompletionFunc("tenant", tenantNames) // the flag exists
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An interrupt does not end a read of stdin, so it must not wait for one.
		prepared := make(chan error, 1)
		go func() { prepared <- prepare(args) }()
		select {
		case <-cmd.Context().Done():
			return &exitError{code: exitInterrupted}
		case err := <-prepared:
			if err != nil {
				return &exitError{code: exitUsage, err: err}
			}
		}
		path := contextPath(cmd, defaultContext)
		settings, err := loadContext(path)
		if err != nil {
			return err
		}
		if settings.Tenant != api.Fleet && *tenant != "" && *tenant != settings.Tenant {
			return usageError("--tenant %s needs the operator's context, and %s is tenant %s's", *tenant, path, settings.Tenant)
		}
		c, err := connect(settings, path)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), &session{
			streams: streams{in: cmd.InOrStdin(), out: cmd.OutOrStdout(), err: cmd.ErrOrStderr()},
			client:  c, tenant: *tenant, simulated: settings.Simulated, allTenants: map[api.Kind]map[string][]client.Resource{},
		})
	}
	return cmd
}

func (s *session) operator() bool { return s.client.Tenant() == api.Fleet }

// spansTenants reports whether the operator has left the tenant open.
func (s *session) spansTenants(kind api.Kind) bool {
	return s.operator() && s.tenant == "" && !kind.Fleet
}

// scope returns the client for a kind, or for all kinds if it is zero.
func (s *session) scope(kind api.Kind) *client.Client {
	switch {
	case !s.operator():
		return s.client
	case kind.Fleet:
		return s.client.For(api.Fleet)
	}
	return s.client.For(cmp.Or(s.tenant, api.Fleet))
}

// target is a resource, and the client that reaches it.
type target struct {
	client *client.Client
	kind   api.Kind
	name   string
	// uid is set if the user meant one resource and not any of that name.
	uid string
	// label names the resource on the screen.
	label string
}

func (s *session) target(c *client.Client, kind api.Kind, name, uid string) target {
	label := name
	if s.operator() && !kind.Fleet {
		label = c.Tenant() + "/" + name
	}
	return target{client: c, kind: kind, name: name, uid: uid, label: printable(kind.Token() + " " + label)}
}

// find resolves a name. The operator's means fleet's, or else the one tenant that has it.
func (s *session) find(ctx context.Context, kind api.Kind, name string) (target, error) {
	if !s.spansTenants(kind) {
		return s.target(s.scope(kind), kind, name, ""), nil
	}
	if s.allTenants[kind] == nil {
		items, _, err := s.scope(kind).List(ctx, kind, client.ListOptions{AllTenants: true})
		if err != nil {
			return target{}, err
		}
		s.allTenants[kind] = map[string][]client.Resource{}
		for _, item := range items {
			name := item.Object.Head().Metadata.Name
			s.allTenants[kind][name] = append(s.allTenants[kind][name], item)
		}
	}
	matches := s.allTenants[kind][name]
	if i := slices.IndexFunc(matches, func(r client.Resource) bool { return r.Object.Head().Metadata.Tenant == api.Fleet }); i >= 0 {
		matches = matches[i : i+1]
	}
	switch len(matches) {
	case 0:
		return target{}, refusal(kind, name, events.CodeNotFound, "not found in any tenant")
	case 1:
		meta := matches[0].Object.Head().Metadata
		return s.target(s.client.For(meta.Tenant), kind, name, meta.UID), nil
	}
	var tenants []string
	for _, match := range matches {
		tenants = append(tenants, match.Object.Head().Metadata.Tenant)
	}
	return target{}, usageError("%s %s is in several tenants (%s): choose one with --tenant", kind.Token(), name, strings.Join(tenants, ", "))
}

func (s *session) get(ctx context.Context, kind api.Kind, name string) (target, client.Resource, error) {
	t, err := s.find(ctx, kind, name)
	if err != nil {
		return t, client.Resource{}, err
	}
	r, err := t.client.Get(ctx, kind, name)
	return t, r, err
}

// place gives each document its tenant, before any is sent.
func (s *session) place(documents []manifest.Document) ([]target, error) {
	targets := make([]target, len(documents))
	for i, d := range documents {
		c := s.scope(d.Kind)
		if s.spansTenants(d.Kind) {
			if d.Tenant == "" && !kinds.Of(d.Kind).Scope.LivesIn(api.Fleet) {
				return nil, usageError("%s: a %s is a tenant's: give --tenant, or metadata.tenant", d.Place, d.Kind.Name)
			}
			c = s.client.For(cmp.Or(d.Tenant, api.Fleet))
		}
		if !d.Kind.Fleet && d.Tenant != "" && d.Tenant != c.Tenant() {
			return nil, usageError("%s: metadata.tenant: %.63q is not the tenant in use, %s", d.Place, d.Tenant, c.Tenant())
		}
		targets[i] = s.target(c, d.Kind, d.Name, d.UID)
	}
	return targets, nil
}

// refusal is a rejection that the command makes itself.
func refusal(kind api.Kind, name string, code events.Code, format string, args ...any) error {
	return &client.RejectedError{Kind: kind.Token(), Name: name, Errors: []events.FieldError{{Code: code, Message: fmt.Sprintf(format, args...)}}}
}
