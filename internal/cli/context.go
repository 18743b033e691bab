package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/cli/login"
	"github.com/metalbus/metalbus/pkg/client"
)

const (
	contextFlag     = "context"
	contextVariable = "METALBUS_CONTEXT"
	// defaultDir is where dev keeps its state unless told otherwise.
	defaultDir      = ".metalbus"
	defaultContext  = defaultDir + "/context.json"
	operatorContext = defaultDir + "/operator.json"
)

// contextPath returns the context file that the user chose, or else fallback.
func contextPath(cmd *cobra.Command, fallback string) string {
	return cmp.Or(cmd.Flag(contextFlag).Value.String(), os.Getenv(contextVariable), fallback)
}

// connect logs in with settings that came from the file at path.
func connect(settings client.Context, path string, options ...nats.Option) (*client.Client, error) {
	c, err := login.Connect(settings, options...)
	if err != nil && !errors.Is(err, nats.ErrAuthorization) && errors.Is(err, client.ErrUnreachable) {
		err = fmt.Errorf("%w\nis the server of %s running?", err, path)
	}
	return c, err
}

func loadContext(path string) (client.Context, error) {
	c, err := client.LoadContext(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, usageError("there is no context file %s: start `metalbus dev` in this folder, sign in with `metalbus login`, or name a file with --%s or %s",
			path, contextFlag, contextVariable)
	}
	if err != nil {
		return c, usageError("%w", err)
	}
	return c, nil
}
