package backend

import (
	"context"
	"io"

	"github.com/metalbus/metalbus/pkg/api"
)

// Consoles connects to hosts' serial ports.
type Consoles interface {
	// OpenConsole gives what the owner's host prints from now on, and takes what is
	// typed, byte for byte. It takes the port from any other user. A host that has
	// no console gives a *Failure, and one that is not ready yet ErrBusy. ctx bounds
	// only the opening.
	OpenConsole(ctx context.Context, id string, owner api.Owner) (io.ReadWriteCloser, error)
}

// OpenConsole gives a *Failure unless d has Consoles.
func OpenConsole(ctx context.Context, d Driver, id string, owner api.Owner) (io.ReadWriteCloser, error) {
	if c, ok := d.(Consoles); ok {
		return c.OpenConsole(ctx, id, owner)
	}
	return nil, &Failure{Cause: "the back end " + d.Name() + " has no serial console"}
}
