package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func memberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "member",
		Short: "Add and remove members, and give and revoke their credentials and tokens",
		Long: `A member is a person or a program with a role: a viewer reads, an editor also
changes resources, and an admin also uses these commands. They are about the
context's tenant, which for the operator is fleet unless --tenant names another.`,
	}
	cmd.AddCommand(addMemberCommand(), listMembersCommand(), removeMemberCommand(), memberCredentialsCommand(), memberTokenCommand(), revokeMemberCommand())
	return cmd
}

// onMember makes cmd run on the member that its argument names, if it has one.
func onMember(cmd *cobra.Command, run func(context.Context, *tenantRun) error) *cobra.Command {
	tenant := cmd.Flags().String("tenant", "", "act for this `TENANT`, with the operator's context")
	_ = cmd.RegisterFlagCompletionFunc("tenant", tenantNames) // the flag exists
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = namesOf(1, member.Kind)
	}
	return withLogin(cmd, defaultContext, func(r *tenantRun, args []string) error {
		if r.name = cmp.Or(*tenant, r.settings.Tenant); r.name != r.settings.Tenant && r.settings.Tenant != api.Fleet {
			return usageError("--tenant %.80q needs the operator's context, and %s is tenant %s's", r.name, r.from, r.settings.Tenant)
		}
		if len(args) == 0 {
			return checkName("tenant", r.name)
		}
		r.member = args[0]
		return cmp.Or(checkName("tenant", r.name), checkName("member", r.member))
	}, func(ctx context.Context, r *tenantRun) error {
		if err := r.connect(); err != nil {
			return err
		}
		return run(ctx, r)
	})
}

// inTenant is the client for the run's tenant.
func (r *tenantRun) inTenant() *client.Client {
	if r.settings.Tenant == api.Fleet {
		return r.client.For(r.name)
	}
	return r.client
}

// awaitMember returns once the member's NATS account shows a request's outcome.
func (r *tenantRun) awaitMember(ctx context.Context, outcome events.Outcome) error {
	for event, err := range r.inTenant().Watch(ctx, client.Filter{Kind: member.Kind, Name: r.member}) {
		if err != nil {
			return err
		}
		o, err := event.Object()
		if err != nil {
			return err
		}
		if meta, status := o.Head().Metadata, o.Common(); meta.UID == outcome.UID && meta.Generation >= outcome.Generation {
			if !resource.Held(o, service.API) || !resource.Deleting(o) && status.ObservedGeneration >= outcome.Generation && status.IsTrue(api.ConditionReady) {
				return nil
			}
		}
	}
	return cmp.Or(ctx.Err(), errors.New("the member's events have ended"))
}

func addMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME --role ROLE",
		Short: "Add a member",
		Long:  "A new member has no credentials or tokens. To change one's role, use apply.",
		Example: `  metalbus member add ci --role editor
  metalbus member add oncall --role admin --config /etc/metalbus/metalbus.yaml`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var spec api.MemberSpec
	cmd.Flags().StringVar((*string)(&spec.Role), "role", "", "`ROLE`: viewer, editor or admin")
	cmd.Flags().StringVar(&spec.Email, "email", "", "the `ADDRESS` that signs in as this member, through single sign-on")
	cmd.Flags().StringVar(&spec.Group, "group", "", "the identity provider's `GROUP` whose people sign in as this member")
	_ = cmd.MarkFlagRequired("role") // the flag exists
	return onMember(cmd, func(ctx context.Context, r *tenantRun) error {
		outcome, err := r.inTenant().Apply(ctx, &api.Member{Header: api.Header{Metadata: api.Metadata{Name: r.member}}, Spec: spec}, client.CreateOnly())
		if err == nil {
			err = r.awaitMember(ctx, outcome)
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "member %s added to %s as %s; `metalbus member credentials` and `metalbus member token` give it a login\n", r.member, r.name, spec.Role)
		}
		return err
	})
}

func removeMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a member, and end its access at once",
		Long: `Ends the member's credentials and tokens, its open connections, streams and
consoles, and its requests that are still waiting. What it has made stays, and so do
the logins that it has issued to other members. Nobody can remove themselves.`,
		Example: "  metalbus member remove ci",
	}
	return onMember(cmd, thenSigned(func(ctx context.Context, r *tenantRun) error {
		outcome, err := r.inTenant().Delete(ctx, member.Kind, r.member, events.DeletionRequest{})
		if err == nil {
			err = r.awaitMember(ctx, outcome)
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "member %s removed from %s\n", r.member, r.name)
		}
		return err
	}))
}

func revokeMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a member's credentials and tokens, and keep the member",
		Example: `  metalbus member revoke ci
  metalbus member revoke ci --id 3f2a9c0d5e6b7a18`,
	}
	ids := cmd.Flags().StringArray("id", nil, "revoke only the credentials or the token with this `ID`; may be repeated")
	return onMember(cmd, thenSigned(func(ctx context.Context, r *tenantRun) error {
		logins, err := r.inTenant().Logins(ctx, r.member)
		if err != nil {
			return err
		}
		own, _ := userOf(r.settings.Creds, r.settings.Tenant) // the key has no file
		for _, id := range *ids {
			if id == own {
				return usageError("--id: you are logged in with these credentials; revoke them with another login")
			}
			if !slices.ContainsFunc(logins, func(l events.Login) bool { return l.ID == id }) {
				return refusal(member.Kind, r.member, events.CodeNotFound, "it has no login with that id: see `metalbus member list %s`", r.member)
			}
		}
		found, err := r.inTenant().Get(ctx, member.Kind, r.member)
		if err != nil {
			return err
		}
		m := found.Object.(*api.Member)
		if m.Spec.Revoked = *ids; len(*ids) == 0 {
			m.Spec.RevokeTrigger++
		}
		outcome, err := r.inTenant().Apply(ctx, m)
		if err == nil {
			err = r.awaitMember(ctx, outcome)
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "member %s of %s: revoked\n", r.member, r.name)
		}
		return err
	}))
}

func memberCredentialsCommand() *cobra.Command {
	var i issuing
	cmd := &cobra.Command{
		Use:     "credentials NAME",
		Short:   "Write new credentials and a context file for a member",
		Long:    "Writes NAME.creds, for any NATS client, and NAME.json, for --context. Earlier\ncredentials keep working.",
		Example: "  metalbus member credentials ci --note runner-2 --expires 720h --out ci --portable",
	}
	i.addFlags(cmd)
	return onMember(cmd, func(ctx context.Context, r *tenantRun) error {
		handout, err := i.plan(r)
		if err != nil {
			return err
		}
		return i.write(r, handout, func(grant signing.Grant) (string, error) {
			signed, err := r.remoteSigner(ctx)(grant)
			if err != nil {
				return "", err
			}
			// A member that was applied a moment ago may have no account yet.
			found, err := r.inTenant().Get(ctx, member.Kind, r.member)
			if err != nil {
				return "", err
			}
			meta := found.Object.Head().Metadata
			return signed, r.awaitMember(ctx, events.Outcome{UID: meta.UID, Generation: meta.Generation})
		})
	})
}

func memberTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token NAME",
		Short:   "Make a member's bearer token for the HTTP API and the console",
		Long:    "Prints the token, and nothing else, on standard output. Only its hash is stored,\nso it cannot be shown again.",
		Example: "  TOKEN=$(metalbus member token ci --note runner-2)",
	}
	return onMember(cmd, makeToken(cmd, &token.Grant{}))
}
