package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/pkg/client"
)

const (
	contextFlag     = "context"
	contextVariable = "METALBUS_CONTEXT"
	// defaultDir is where dev keeps its state unless told otherwise.
	defaultDir     = ".metalbus"
	defaultContext = defaultDir + "/context.json"
)

// contextPath returns the context file that the user chose, or else fallback.
func contextPath(cmd *cobra.Command, fallback string) string {
	return cmp.Or(cmd.Flag(contextFlag).Value.String(), os.Getenv(contextVariable), fallback)
}

func loadContext(path string) (client.Context, error) {
	c, err := client.LoadContext(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, usageError("there is no context file %s: start `metalbus dev` in this folder, or name a file with --%s or %s",
			path, contextFlag, contextVariable)
	}
	if err != nil {
		return c, usageError("%w", err)
	}
	return c, nil
}
