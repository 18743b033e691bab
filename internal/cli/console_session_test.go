package cli

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
)

func TestPipedInputWaitsForTheConsoleToConnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			online atomic.Bool
			typed  string
		)
		ask := func(_ context.Context, query events.Query, call events.ConsoleCall) (events.Console, error) {
			switch {
			case call.Session == "":
				return events.Console{Session: "s", Offline: "the console is being connected"}, nil
			case query == events.QueryConsole:
				synctest.Wait() // the typist has done all that it can
				online.Store(true)
			case online.Load():
				typed += call.Input
			}
			return events.Console{}, nil
		}
		assert.NoError(t, attach(t.Context(), streams{in: strings.NewReader("ls\r"), out: io.Discard, err: io.Discard}, ask))
		assert.Equal(t, "ls\r", typed)
	})
}
