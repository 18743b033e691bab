package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/client"
)

const detachKey = 0x1d // Ctrl-]

var errDetached = errors.New("the user has ended the session")

// attachment is a user's stay on a console. It outlasts the server's sessions, which a restart of api ends.
type attachment struct {
	streams
	ask     askConsole
	session atomic.Value // of string
	// inputEnded is true once a pipe has been typed to its end.
	inputEnded atomic.Bool
	// connected ends when the console first is. Unlike a person, a pipe cannot see that, so it waits.
	connected    context.Context
	setConnected context.CancelFunc

	mu      sync.Mutex
	noticed string
}

func attach(ctx context.Context, s streams, ask askConsole) error {
	a := &attachment{streams: s, ask: ask}
	first, err := ask(ctx, events.QueryConsole, events.ConsoleCall{})
	if err != nil {
		return err
	}
	a.session.Store(first.Session)
	a.connected, a.setConnected = context.WithCancel(ctx)
	defer a.setConnected()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = ask(ctx, events.QueryConsole, events.ConsoleCall{Session: a.id(), Close: true}) // or else it ends by itself
	}()
	if file, ok := s.in.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		before, err := term.MakeRaw(int(file.Fd()))
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(int(file.Fd()), before) }() // nothing more can be done
		defer fmt.Fprint(s.err, "\r\n")
		a.notice("Ctrl-] ends the session")
		a.setConnected()
	}
	session, end := context.WithCancelCause(ctx)
	defer end(nil)
	// Nothing ends a read of stdin, so this is not waited for.
	go func() {
		if err := a.typeInput(session); err != nil {
			end(err)
		}
	}()
	if err = a.show(session, first); session.Err() != nil {
		err = context.Cause(session)
	}
	if errors.Is(err, errDetached) {
		return nil
	}
	return err
}

func (a *attachment) id() string { return a.session.Load().(string) }

func (a *attachment) notice(text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if text != a.noticed {
		fmt.Fprintf(a.err, "\r\n[metalbus: %s]\r\n", printable(text))
	}
	a.noticed = text
}

func (a *attachment) show(ctx context.Context, answer events.Console) (err error) {
	for offline, lastCall := "", false; ; {
		if _, err := a.out.Write(answer.Output); err != nil {
			return err
		}
		if answer.Offline == "" {
			a.setConnected()
		}
		switch {
		case answer.Offline != "" && answer.Offline != offline:
			a.notice(answer.Offline)
		case answer.Offline != offline:
			a.notice("connected")
		case lastCall && len(answer.Output) == 0:
			return nil
		}
		offset := answer.Offset
		offline, lastCall = answer.Offline, a.inputEnded.Load()
		answer, err = a.ask(ctx, events.QueryConsole, events.ConsoleCall{Session: a.id(), Offset: offset})
		if client.HasCode(err, events.CodeConflict) {
			if answer, err = a.ask(ctx, events.QueryConsole, events.ConsoleCall{}); err == nil {
				a.session.Store(answer.Session)
				answer.Output, answer.Offset, lastCall = nil, offset, false // the next call goes on from there
			}
		}
		if err != nil {
			return err
		}
	}
}

func (a *attachment) typeInput(ctx context.Context) error {
	keys := bufio.NewReader(a.in)
	for sequence, mayType := int64(1), true; ; sequence++ {
		input, ended := nextInput(keys)
		if input != "" && mayType {
			<-a.connected.Done()
			answer, err := a.ask(ctx, events.QueryConsoleInput, events.ConsoleCall{Session: a.id(), Input: input, Sequence: sequence})
			switch {
			case client.HasCode(err, events.CodeForbidden):
				mayType = false
				a.notice("you can only watch: " + err.Error())
			case client.HasCode(err, events.CodeConflict):
				a.notice("not typed: the session is being opened again")
			case err != nil:
				return err
			case answer.Offline != "":
				a.notice("not typed: " + answer.Offline)
			}
		}
		if errors.Is(ended, errDetached) {
			return ended
		}
		if ended != nil {
			a.inputEnded.Store(true)
			return nil
		}
	}
}

// nextInput waits for a key, and takes with it those that have arrived too.
func nextInput(keys *bufio.Reader) (string, error) {
	var input strings.Builder
	for input.Len() == 0 || keys.Buffered() > 0 && input.Len() <= events.MaxConsoleInput-utf8.UTFMax {
		key, _, err := keys.ReadRune()
		if key == detachKey {
			err = errDetached
		}
		if err != nil {
			return input.String(), err
		}
		input.WriteRune(key)
	}
	return input.String(), nil
}
