package e2e

import (
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/internal/store/consolelog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

// terminal is a session on the console of the instance web.
type terminal struct {
	*site.User
	t      *testing.T
	last   events.Console
	id     string
	screen string
}

func openTerminal(t *testing.T, u *site.User) *terminal {
	opened, err := u.Client.Console(u.Ctx(), events.QueryConsole, "web", events.ConsoleCall{})
	require.NoError(t, err)
	return &terminal{User: u, t: t, last: opened, id: opened.Session, screen: string(opened.Output)}
}

func (c *terminal) typeIn(text string, sequence int64) (events.Console, error) {
	return c.Client.Console(c.Ctx(), events.QueryConsoleInput, "web", events.ConsoleCall{Session: c.id, Input: text, Sequence: sequence})
}

func (c *terminal) await(holds func() bool) {
	for ctx := c.Ctx(); !holds(); c.screen += string(c.last.Output) {
		var err error
		c.last, err = c.Client.Console(ctx, events.QueryConsole, "web", events.ConsoleCall{Session: c.id, Offset: c.last.Offset})
		require.NoError(c.t, err, "the screen has %q", c.screen)
	}
}

func (c *terminal) awaitText(text string) {
	c.await(func() bool { return strings.Contains(c.screen, text) })
}

// keptLog polls, since the log sends no events.
func keptLog(t *testing.T, u *site.User, having string) (text string) {
	require.Eventually(t, func() bool {
		kept, _ := u.Client.Console(u.Ctx(), events.QueryConsoleLog, "web", events.ConsoleCall{})
		text = string(kept.Output)
		return strings.Contains(text, having)
	}, site.Patience, 100*time.Millisecond)
	return text
}

func TestConsoleIsTheTenantsOnlyWhileTheHostIsOnItsNetwork(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Consoles: true})
	var c *terminal
	typeDuring := func(stage ironicapi.Stage, request *api.Instance) {
		reached, release := s.Rack.Hold("host-1", stage)
		outcome := s.Apply(request)
		<-reached
		if c == nil {
			c = openTerminal(t, s.User)
		}
		c.await(func() bool { return c.last.Offline != "" })
		answer, err := c.typeIn("echo early\r", 0)
		require.NoError(t, err)
		assert.Contains(t, answer.Offline, "not on the tenant's network")
		release()
		s.Reach(outcome)
		c.await(func() bool { return c.last.Offline == "" })
	}
	typeDuring(ironicapi.MidDeploy, keyed())
	c.awaitText("system# ")
	for range 2 { // the second is a repeat
		_, err := c.typeIn("~.\recho first tenant\r", 1)
		require.NoError(t, err)
	}
	c.awaitText("~.: not found")
	typeDuring(ironicapi.MidRescue, keyed(inRescue))
	_, err := c.typeIn("echo mended\r", 2)
	require.NoError(t, err)

	log, first := keptLog(t, s.User, "\r\nmended\r\nrescue# "), site.Get[*api.Instance](s.User, "web")
	assert.True(t, strings.HasPrefix(log, "\r\nSimulated BIOS on host-1\r\nBMC IP: ***.*.*.*\r\nBooting from the disk"), log)
	assert.Equal(t, 1, strings.Count(log, "echo first tenant"))
	assert.NotRegexp(t, "agent|early|bmc|SOL", log)
	assert.False(t, slices.ContainsFunc(s.Rack.Journal(), func(a *hardware.Action) bool { return a.Kind == hardware.Typed && a.Places[0].Provisioning }))

	s.Down(first)
	store, err := consolelog.Open(s.Ctx(), s.Daemon.Bus.JS, 1)
	require.NoError(t, err)
	left, err := store.Read(s.Ctx(), first.Metadata.UID)
	require.NoError(t, err)
	assert.Empty(t, left)

	s.Admin.Reach(s.Admin.Apply(site.Named("next", &api.Tenant{})))
	next := s.Admin.For("next")
	next.Up(keyed())
	assert.NotRegexp(t, "first tenant|mended|rescue|agent", keptLog(t, next, "system# "))
	s.Apply(keyed())
	_, err = c.typeIn("echo late\r", 3)
	assert.True(t, client.HasCode(err, events.CodeConflict), "a session is for one instance, not for its name: %v", err)
}

// watcher closes seen once it has been written that text.
type watcher struct {
	bytes.Buffer
	text string
	seen chan struct{}
}

func (w *watcher) Write(p []byte) (int, error) {
	had := strings.Contains(w.String(), w.text)
	if w.Buffer.Write(p); !had && strings.Contains(w.String(), w.text) {
		close(w.seen)
	}
	return len(p), nil
}

func TestConsoleCommandWorksOverNATSAndOverHTTP(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := site.Start(t, dev.Options{Dir: dir, Hosts: 1, Consoles: true})
	s.Up(keyed())
	run := func(in io.Reader, out io.Writer, args ...string) {
		cmd := cli.Command()
		cmd.SetArgs(append(args, "--context", filepath.Join(dir, dev.ContextFile)))
		cmd.SetIn(in)
		cmd.SetOut(out)
		require.NoError(t, cmd.ExecuteContext(s.Ctx()))
	}
	for _, way := range []string{"--http=false", "--http=true"} {
		keys, keyboard := io.Pipe()
		screen := &watcher{text: "\nsaid" + way, seen: make(chan struct{})}
		go func() {
			_, _ = io.WriteString(keyboard, "echo said"+way+"\r")
			<-screen.seen
			_, _ = io.WriteString(keyboard, "\x1d")
		}()
		run(keys, screen, "console", "web", way)
		keptLog(t, s.User, screen.text)
		var log bytes.Buffer
		run(nil, &log, "console", "web", "--log", way)
		assert.Contains(t, log.String(), "system# echo said"+way+"\nsaid"+way+"\n")
	}
	run(nil, io.Discard, "rescue", "web", "--wait")
	assert.Equal(t, hardware.Rescue, theMachine(s).Running)
	run(nil, io.Discard, "unrescue", "web", "--wait")
	assert.Equal(t, hardware.System, theMachine(s).Running)
}

func TestHostWithoutAConsoleBootsAndSaysWhyItHasNone(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Consoles: true})
	s.Ironic("PATCH", "nodes/host-1", `[{"op": "add", "path": "/console_interface", "value": "no-console"}]`)
	s.Up(keyed())
	for _, query := range []events.Query{events.QueryConsole, events.QueryConsoleLog} {
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			_, err := s.Client.Console(s.Ctx(), query, "web", events.ConsoleCall{})
			assert.ErrorContains(t, err, "no serial console on this host")
		}, site.Patience, 100*time.Millisecond)
	}
	assert.Eventually(t, func() bool {
		findings, _, _ := s.Admin.Client.Findings(s.Ctx())
		return slices.ContainsFunc(findings, func(f events.Finding) bool {
			return f.Reason == "ConsoleUnavailable" && strings.Contains(f.Problem, "host-1")
		})
	}, site.Patience, 500*time.Millisecond)
}
