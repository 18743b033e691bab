// Package tenants tests what keeps tenants, and their secrets, apart.
package tenants

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

var instanceKind = api.KindOf(&api.Instance{})

// person runs commands with one context file, in a folder of their own.
type person struct {
	t         *testing.T
	dir, file string
}

func operatorOf(t *testing.T, dir string) person {
	return person{t: t, dir: t.TempDir(), file: filepath.Join(dir, install.OperatorFile)}
}

// try returns all that the command printed, and its exit code.
func (p person) try(stdin, line string) (string, int) {
	p.t.Helper()
	cmd := site.Command(p.t, site.Binary(p.t), append(strings.Fields(line), "--context", p.file)...)
	cmd.Dir, cmd.Stdin = p.dir, strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return string(output), exit.ExitCode()
	}
	require.NoError(p.t, err)
	return string(output), 0
}

func (p person) run(line string) string {
	p.t.Helper()
	output, code := p.try("", line)
	require.Zero(p.t, code, "metalbus %s: %s", line, output)
	return output
}

// issue is holder for a tenant command.
func (p person) issue(line string) person {
	p.t.Helper()
	return p.holder("tenant " + line)
}

// holder runs a command, and returns whoever holds the context that it names.
func (p person) holder(line string) person {
	p.t.Helper()
	p.dir = p.t.TempDir()
	_, rest, _ := strings.Cut(p.run(line), "Context:")
	p.file = strings.Fields(rest)[0]
	return p
}

func (p person) context() client.Context {
	p.t.Helper()
	c, err := client.LoadContext(p.file)
	require.NoError(p.t, err)
	return c
}

func (p person) user() *site.User { return site.Login(p.t, p.context()) }

// dial logs in as any NATS client would. The connection does not come back.
func (p person) dial() (*nats.Conn, error) {
	c := p.context()
	options := []nats.Option{
		nats.UserCredentials(c.Creds), nats.Timeout(site.Patience), nats.NoReconnect(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	if c.CA != "" {
		options = append(options, nats.RootCAs(c.CA))
	}
	conn, err := nats.Connect(c.URL, options...)
	p.t.Cleanup(conn.Close)
	return conn, err
}

func (p person) conn() *nats.Conn {
	p.t.Helper()
	conn, err := p.dial()
	require.NoError(p.t, err)
	return conn
}

// isLockedOut checks that the server has ended open, and takes no new connection.
func (p person) isLockedOut(open *nats.Conn) {
	p.t.Helper()
	require.Eventually(p.t, open.IsClosed, site.Patience, 5*time.Millisecond)
	_, err := p.dial()
	require.ErrorIs(p.t, err, nats.ErrAuthorization)
}

func listen(t *testing.T, conn *nats.Conn, subject string) *nats.Subscription {
	sub, err := conn.SubscribeSync(subject)
	require.NoError(t, err)
	require.NoError(t, conn.FlushTimeout(site.Patience))
	return sub
}

// heardUntil returns the subjects and bodies that came before and on last.
func heardUntil(t *testing.T, sub *nats.Subscription, last string) string {
	var heard strings.Builder
	for {
		msg, err := sub.NextMsg(site.Patience)
		require.NoError(t, err)
		heard.WriteString(msg.Subject + " " + string(msg.Data) + "\n")
		if msg.Subject == last {
			return heard.String()
		}
	}
}

func secret(name, key, text string) *api.Secret {
	return site.Named(name, &api.Secret{Spec: api.SecretSpec{Data: map[string]string{key: text}}})
}
