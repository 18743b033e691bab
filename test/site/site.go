// Package site runs whole installations for tests, and checks the invariants
// when each test ends.
package site

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/invariants"
)

// Site is `metalbus dev` inside the test's process.
type Site struct {
	*dev.Dev
	// User is the tenant demo, and Admin the operator.
	*User
	Admin *User
	// Unchecked is for a test that damages the installation on purpose.
	Unchecked bool
}

// Start runs a site until the test ends. Its rack is instant, and its limits are dev's.
func Start(t *testing.T, opts dev.Options) *Site {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	if opts.Logger == nil {
		opts.Logger = Logger(t)
	}
	opts.Instant = true
	configure := opts.Configure
	opts.Configure = func(c *config.Config) {
		c.API.HTTP.Wait = api.Duration(Patience) // a loaded machine must not turn an answer into 202
		if configure != nil {
			configure(c)
		}
	}
	starting, started := context.WithTimeout(t.Context(), Patience)
	defer started()
	life, stop := context.WithCancel(context.Background())
	detach := context.AfterFunc(starting, stop)
	d, err := dev.Start(life, opts)
	detach()
	require.NoError(t, err)
	s := &Site{Dev: d}
	t.Cleanup(func() {
		defer stop()
		if !s.Unchecked && !t.Failed() && d.Context().Err() == nil {
			assert.NoError(t, invariants.Check(Gather(t, d.Daemon.Bus.JS, d.Config, d.Rack.URL)))
		}
		assert.NoError(t, d.Close())
	})
	s.User, s.Admin = Login(t, d.Tenant), Login(t, d.Operator)
	return s
}

// Logger writes to the test's log, and fails the test when the product reports a bug of its own.
func Logger(t testing.TB) *zap.Logger {
	return zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)).WithOptions(zap.Hooks(func(e zapcore.Entry) error {
		if e.Level == zap.DPanicLevel {
			t.Error(e.Message)
		}
		return nil
	}))
}

// Show returns what the rack says of a host.
func (s *Site) Show(host string) control.Host {
	s.t.Helper()
	shown, err := s.Rack.Show(host)
	require.NoError(s.t, err)
	return shown
}

// Serve runs services that the site was started without, as another process
// would, until stop is called or the test ends.
func (s *Site) Serve(names ...string) (stop func()) {
	return logtest.Run(s.t, func(ctx context.Context) error {
		return daemon.Serve(ctx, daemon.Options{Config: s.Config, Logger: Logger(s.t)}, names)
	})
}

// Ironic makes a call to the simulated Ironic, as its operator would.
func (s *Site) Ironic(method, path, body string) []byte {
	s.t.Helper()
	return CallIronic(s.t, s.Rack.URL, method, path, body)
}

// CallIronic makes a call that must succeed once the node is not locked, and
// returns the answer.
func CallIronic(t testing.TB, url, method, path, body string) []byte {
	t.Helper()
	answer, err := backoff.Retry(context.Background(), func() ([]byte, error) {
		request, err := http.NewRequest(method, url+"/v1/"+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Header = http.Header{"X-Openstack-Ironic-Api-Version": {"1.109"}, "Content-Type": {"application/json"}}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		if bytes.Contains(answer, []byte("is locked by host")) && response.StatusCode == http.StatusConflict {
			return nil, errors.New("the node stays locked")
		}
		require.Less(t, response.StatusCode, 300, "%s %s: %s", method, path, answer)
		return answer, nil
	}, backoff.WithMaxElapsedTime(Patience))
	require.NoError(t, err)
	return answer
}
