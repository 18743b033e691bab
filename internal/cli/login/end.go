package login

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"

	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/pkg/client"
)

// End has the server forget the sign-in, and removes the context file at path with
// all that Write put beside it. The files go even if the server cannot be told.
func End(ctx context.Context, path string, c client.Context) error {
	unlock, err := lock(c.Creds)
	if err != nil {
		return err
	}
	defer unlock()
	r, _ := Read(c.Creds)
	untold := r.Server.end(ctx, c.Creds)
	for _, file := range []string{renewalFile(c.Creds), c.Creds, caFile(path), path, c.Creds + ".lock"} {
		if removal := os.Remove(file); !errors.Is(removal, os.ErrNotExist) {
			err = errors.Join(err, removal)
		}
	}
	if err == nil && untold != nil {
		return fmt.Errorf("the files are removed, but the server still lists the sign-in, which an admin can revoke: %w", untold)
	}
	return errors.Join(err, untold)
}

func (s Server) end(ctx context.Context, credsFile string) error {
	key, err := userKey(credsFile)
	if err != nil {
		return err
	}
	// Neither can fail for a key that was read from its seed.
	user, _ := key.PublicKey()
	signature, _ := key.Sign([]byte(routes.SignOnEnd))
	_, err = s.ask(ctx, routes.SignOnEnd, routes.SignOnCall{User: user, Code: base64.StdEncoding.EncodeToString(signature)})
	return err
}
