package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nkeys"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/cli/login"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/pkg/client"
)

func loginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login [URL]",
		Short: "Sign in through the identity provider",
		Long: `Prints an address to open in any browser, waits until you have signed in there,
and writes the context file. URL is that of the HTTP API and the console. The
credentials last minutes, and other commands renew them as they need to. A later
login with the same context file needs no URL and no flags.`,
		Example: `  metalbus login https://metal.example:9780
  metalbus login https://metal.example:9780 --tenant acme --context acme.json`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	tenant := cmd.Flags().String("tenant", "", "sign in to this `TENANT`, if you are a member of several; the operator's is fleet")
	ca := cmd.Flags().String("ca", "", "PEM `FILE` of the certificates that verify URL (default the system's)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := contextPath(cmd, defaultContext)
		earlier, err := client.LoadContext(path)
		renewal, signedIn := login.Read(earlier.Creds)
		if !signedIn && !errors.Is(err, fs.ErrNotExist) {
			return usageError("%s exists, and is not from `metalbus login`: name another file with --%s", path, contextFlag)
		}
		server := renewal.Server
		if len(args) > 0 && args[0] != server.URL {
			server, earlier = login.Server{URL: args[0]}, client.Context{}
		}
		if !config.IsPrivateURL(server.URL) {
			return usageError("give the URL of the HTTP API, such as https://metal.example:9780; http is only for loopback")
		}
		if *ca != "" {
			if server.CA, err = filepath.Abs(*ca); err != nil {
				return err
			}
		}
		if *tenant != "" {
			if err := checkName("--tenant", *tenant); err != nil {
				return err
			}
		}
		return signIn(cmd, server, cmp.Or(*tenant, earlier.Tenant), path)
	}
	return cmd
}

func signIn(cmd *cobra.Command, server login.Server, tenant, path string) error {
	key, err := nkeys.CreateUser()
	if err != nil {
		return err
	}
	// Neither can fail for a new key.
	user, _ := key.PublicKey()
	seed, _ := key.Seed()
	answer, err := server.SignIn(cmd.Context(), tenant, user, func(address, code string) {
		fmt.Fprintf(cmd.ErrOrStderr(), "Open this address in a browser, and enter or confirm the code %s:\n\n  %s\n\n", printable(code), printable(address))
	})
	if err != nil {
		return err
	}
	got := answer.Login
	if got == nil {
		return usageError("you are a member of several tenants (%s): choose one with --tenant", strings.Join(answer.Tenants, ", "))
	}
	if err := server.Write(path, got, seed); err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	fmt.Fprintln(out, printable(fmt.Sprintf("%s is signed in to tenant %s as member %s (%s), until %s.", got.Person, got.Tenant, got.Member, got.Role, got.Ends.Format(time.RFC3339))))
	if got.RefreshToken == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "This login cannot be renewed: the identity provider gave no refresh token for the scope offline_access.")
	}
	fmt.Fprintf(out, "\n  metalbus get instances --context %s\n", shellWord(path))
	return nil
}

func logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "End the sign-in that login made, and remove its files",
		Args:  cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path := contextPath(cmd, defaultContext)
			settings, err := loadContext(path)
			if err != nil {
				return err
			}
			if _, signedIn := login.Read(settings.Creds); !signedIn {
				return usageError("%s is not from `metalbus login`: end its credentials with `metalbus member revoke`", path)
			}
			if err := login.End(cmd.Context(), path, settings); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "You are signed out of tenant %s.\n", settings.Tenant)
			return err
		},
	}
}
