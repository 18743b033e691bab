package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/testkit/apitest"
	"github.com/metalbus/metalbus/pkg/client"
)

// console runs commands with one context file.
type console struct {
	t       *testing.T
	context string
}

func newConsoles(t *testing.T) (server *apitest.API, demo, operator console) {
	t.Parallel()
	server = apitest.New(t, "demo", "acme")
	return server, consoleFor(t, server.Server.ClientURL(), "demo"), consoleFor(t, server.Server.ClientURL(), "fleet")
}

func consoleFor(t *testing.T, url, tenant string) console {
	data, err := json.Marshal(client.Context{URL: url, Tenant: tenant})
	require.NoError(t, err)
	c := console{t: t, context: filepath.Join(t.TempDir(), "context.json")}
	require.NoError(t, os.WriteFile(c.context, data, 0o600))
	return c
}

// job is a running command.
type job struct {
	t    *testing.T
	out  *bufio.Reader
	err  strings.Builder
	code chan int
	// interrupt and expire end the command as a signal and a deadline would.
	interrupt, expire func()
}

// expiring is a context whose deadline passes when the test says so.
type expiring struct{ context.Context }

func (c expiring) Err() error { return context.Cause(c.Context) }

// Value hides the inner context, so that children ask Err.
func (expiring) Value(any) any { return nil }

func (c console) start(line string, stdin ...string) *job {
	ctx, cancel := context.WithTimeout(c.t.Context(), logtest.Patience)
	ctx, end := context.WithCancelCause(ctx)
	reader, writer := io.Pipe()
	j := &job{t: c.t, out: bufio.NewReader(reader), code: make(chan int, 1), interrupt: cancel}
	j.expire = func() { end(context.DeadlineExceeded) }
	in := strings.NewReader(strings.Join(stdin, "\n---\n"))
	go func() {
		j.code <- run(expiring{ctx}, append(strings.Fields(line), "--context="+c.context), streams{in: in, out: writer, err: &j.err})
		writer.Close()
	}()
	return j
}

// expect reads up to a line that has text, and returns that line.
func (j *job) expect(text string) string {
	j.t.Helper()
	for {
		line, err := j.out.ReadString('\n')
		if strings.Contains(line, text) {
			return line
		}
		if err != nil {
			require.FailNow(j.t, "the command ended", "without printing %q: %s", text, &j.err)
		}
	}
}

func (j *job) end(code int) (stdout, stderr string) {
	j.t.Helper()
	defer j.interrupt()
	rest, err := io.ReadAll(j.out)
	require.NoError(j.t, err)
	got := <-j.code
	require.Equal(j.t, code, got, "stdout: %s\nstderr: %s", rest, &j.err)
	return string(rest), j.err.String()
}

// ok runs a command that must succeed, and gives its stdout.
func (c console) ok(line string, stdin ...string) string {
	c.t.Helper()
	stdout, _ := c.start(line, stdin...).end(0)
	return stdout
}

// fails runs a command that must exit with code, and gives its stderr.
func (c console) fails(code int, line string, stdin ...string) string {
	c.t.Helper()
	_, stderr := c.start(line, stdin...).end(code)
	return stderr
}

func fetched[T any](c console, what string) (value T) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.ok("get -o json "+what)), &value))
	return value
}

func instanceYAML(name string, moreSpec ...string) string {
	return fmt.Sprintf("kind: Instance\nmetadata: {name: %s, labels: {tier: web}}\nspec: {hostType: small, template: noop, %s}", name, strings.Join(moreSpec, ", "))
}
