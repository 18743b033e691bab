package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/identity/token"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token NAME",
		Short: "Make a bearer token for the HTTP API and the console",
		Long: `Prints the token, and nothing else, on standard output. Only its hash is stored,
so it cannot be shown again. The tenant fleet is the operator.`,
		Example: `  TOKEN=$(metalbus tenant token acme --note ci)
  metalbus tenant token fleet --read-only --expires 720h`,
	}
	var grant token.Grant
	cmd.Flags().BoolVar(&grant.ReadOnly, "read-only", false, "allow reading and dry runs, but no requests")
	return operatorCommand(cmd, makeToken(cmd, &grant))
}

// makeToken adds the flags that any token has, and gives the command's work.
func makeToken(cmd *cobra.Command, grant *token.Grant) func(context.Context, *tenantRun) error {
	cmd.Flags().StringVar(&grant.Note, "note", "", "`TEXT` to know the token by in the list")
	expires := cmd.Flags().Duration("expires", 0, "end the token after this long, such as 720h (default never); it ends with your credentials at the latest")
	return func(ctx context.Context, r *tenantRun) error {
		if *expires < 0 {
			return usageError("--expires: must not be negative")
		}
		if *expires > 0 {
			grant.Expires = time.Now().Add(*expires).UTC()
		}
		secret := token.New()
		live, err := r.order(ctx, token.Order{Grant: *grant, Add: token.Hash(secret)})
		if err != nil {
			return err
		}
		for _, info := range live {
			if info.ID == token.ID(secret) && !info.Expires.IsZero() {
				fmt.Fprintf(cmd.ErrOrStderr(), "This token expires at %s.\n", describeEnd(info.Expires, grant.Expires))
			}
		}
		how := "tenant revoke " + r.name + " --token"
		if r.member != "" {
			how = "member revoke " + r.member + " --tenant " + r.name + " --id"
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "To revoke this token: metalbus %s %s\n", how, token.ID(secret))
		_, err = fmt.Fprintln(cmd.OutOrStdout(), secret)
		return err
	}
}

func tokensCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "tokens NAME",
		Short:   "List a tenant's bearer tokens that still work",
		Example: "  metalbus tenant tokens acme",
	}
	var output format
	output.addFlag(cmd)
	return operatorCommand(cmd, func(ctx context.Context, r *tenantRun) error {
		live, err := r.order(ctx, token.Order{})
		switch {
		case err != nil:
			return err
		case output != "":
			return output.write(cmd.OutOrStdout(), live)
		case len(live) == 0:
			fmt.Fprintf(cmd.ErrOrStderr(), "Tenant %s has no tokens.\n", r.name)
			return nil
		}
		rows := [][]string{{"ID", "READ-ONLY", "CREATED", "EXPIRES", "NOTE"}}
		for _, info := range live {
			rows = append(rows, []string{info.ID, strconv.FormatBool(info.ReadOnly), info.CreatedAt.Format(time.RFC3339), timeOrNever(info.Expires), info.Note})
		}
		return writeTable(cmd.OutOrStdout(), "", rows)
	})
}

// order sends an order about the run's tenant.
func (r *tenantRun) order(ctx context.Context, order token.Order) ([]token.Info, error) {
	if err := r.connect(); err != nil {
		return nil, err
	}
	order.Tenant, order.Member = r.name, r.member
	return order.Send(ctx, r.client.Conn())
}

// revokeTokens takes each token by its id, or as itself.
func (r *tenantRun) revokeTokens(ctx context.Context, tokens []string) error {
	ids := make([]string, len(tokens))
	for i, text := range tokens {
		if ids[i] = text; token.WellFormed(text) {
			ids[i] = token.ID(text)
		}
		if !token.IsID(ids[i]) {
			return usageError("--token: must be an id from `metalbus tenant tokens %s`, or a token", r.name)
		}
	}
	for _, id := range ids {
		if _, err := r.order(ctx, token.Order{Revoke: id}); err != nil {
			return fmt.Errorf("token %s: %w", id, err)
		}
		fmt.Fprintf(r.cmd.OutOrStdout(), "tenant %s: token %s revoked\n", r.name, id)
	}
	return nil
}
