package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/pkg/api"
)

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a tenant's credentials and tokens, and end their connections",
		Long: `Revokes all the credentials and tokens that the tenant has now, or only those
that are named. The tenant's resources stay, and new ones can be made.`,
		Example: `  metalbus tenant revoke acme
  metalbus tenant revoke acme --creds acme.read-only.creds
  metalbus tenant revoke acme --token 3f2a9c0d5e6b7a18`,
	}
	files := cmd.Flags().StringArray("creds", nil, "revoke only this .creds `FILE`; may be repeated")
	users := cmd.Flags().StringArray("user", nil, "revoke only the user with this public `KEY`; may be repeated")
	tokens := cmd.Flags().StringArray("token", nil, "revoke only the bearer token with this `ID`; may be repeated")
	return operatorCommand(cmd, thenSigned(func(ctx context.Context, r *tenantRun) error {
		onlyTokens := len(*tokens) > 0 && len(*files)+len(*users) == 0
		if r.name == api.Fleet && !onlyTokens {
			return usageError("the operator's credentials are revoked by member: use `metalbus member revoke` or `metalbus member remove`")
		}
		for _, file := range *files {
			user, err := userOf(file, r.name)
			if err != nil {
				return usageError("--creds %s: %w", file, err)
			}
			*users = append(*users, user)
		}
		if err := r.revokeTokens(ctx, *tokens); err != nil || onlyTokens {
			return err
		}
		if _, err := r.change(ctx, func(tenant *api.Tenant) (*api.Tenant, error) {
			if tenant == nil {
				return nil, refusal(tenantKind, r.name, events.CodeNotFound, "it does not exist")
			}
			if tenant.Spec.RevokedUsers = *users; len(*users) == 0 {
				tenant.Spec.RevokeTrigger++
			}
			return tenant, nil
		}); err != nil {
			return err
		}
		if len(*users) == 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "tenant %s: all credentials and tokens revoked; for new ones, run `metalbus tenant credentials %[1]s` or `metalbus tenant token %[1]s`\n", r.name)
		}
		for _, user := range *users {
			fmt.Fprintf(cmd.OutOrStdout(), "tenant %s: user %s revoked\n", r.name, user)
		}
		return nil
	}))
}

// userOf returns the public key in one of the tenant's .creds files.
func userOf(file, tenant string) (string, error) {
	creds, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	claims, err := signing.Claims(creds)
	if err != nil || claims.Name != tenant {
		return "", fmt.Errorf("is no .creds file of tenant %s", tenant)
	}
	return claims.Subject, nil
}
