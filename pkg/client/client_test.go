package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/testkit/apitest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

var instances = api.KindOf(&api.Instance{})

func instance(name string) *api.Instance {
	o := &api.Instance{Spec: api.InstanceSpec{HostType: "small", Template: api.TemplateNoop}}
	o.Metadata.Name = name
	return o
}

func setup(t *testing.T) (context.Context, *apitest.API, *client.Client) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), logtest.Patience)
	t.Cleanup(cancel)
	server := apitest.New(t, "demo")
	return ctx, server, client.New(server.NATS, "demo")
}

// cable is a client's way to the server, which a test can cut.
type cable struct {
	cut  sync.Mutex
	conn net.Conn
}

func (c *cable) Dial(network, address string) (conn net.Conn, err error) {
	c.cut.Lock()
	defer c.cut.Unlock()
	c.conn, err = net.Dial(network, address)
	return c.conn, err
}

// without runs f while the client is disconnected.
func (c *cable) without(f func()) {
	c.cut.Lock()
	defer c.cut.Unlock()
	c.conn.Close()
	f()
}

func connectByCable(t *testing.T, server *apitest.API) (*client.Client, *cable) {
	wire := &cable{}
	c, err := client.Connect(client.Context{URL: server.Server.ClientURL(), Tenant: "demo"}, nats.SetCustomDialer(wire), nats.ReconnectWait(0))
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c, wire
}

func TestContextFileFindsCredsBesideItself(t *testing.T) {
	path := filepath.Join(t.TempDir(), "context.json")
	for creds, want := range map[string]string{"a.creds": filepath.Join(filepath.Dir(path), "a.creds"), "/b.creds": "/b.creds", "": ""} {
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"url": "nats://127.0.0.1:1", "creds": %q, "tenant": "demo", "sim": 1}`, creds), 0o600))
		got, err := client.LoadContext(path)
		require.NoError(t, err)
		assert.Equal(t, client.Context{URL: "nats://127.0.0.1:1", Creds: want, Tenant: "demo"}, got)
	}
	for text, want := range map[string]string{`{"url": "u", "tenant": "a.>"}`: "DNS label", `{"tenant": "a"}`: `"url"`, "\ufeff{}": "byte order mark"} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := client.LoadContext(path)
		assert.ErrorContains(t, err, want)
	}
}

func TestCloseLeavesABorrowedConnectionOpen(t *testing.T) {
	_, server, c := setup(t)
	c.Close()
	c.For("demo").Close()
	assert.True(t, server.NATS.IsConnected())
}

func TestListGivesEveryPageAndACursor(t *testing.T) {
	ctx, server, c := setup(t)
	const count = 12
	for i := range count {
		o := instance("")
		o.Metadata.Annotations = map[string]string{"bulk": fmt.Sprintf("%0100000d", 0)}
		o.Metadata.Labels = map[string]string{"odd": fmt.Sprint(i%2 == 1)}
		logtest.Create(t, server.Log, "demo", fmt.Sprint("web-", i), o)
	}
	items, cursor, err := c.List(ctx, instances, client.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, items, count)
	assert.True(t, json.Valid(items[0].JSON))
	items, _, err = c.For(api.Fleet).List(ctx, instances, client.ListOptions{AllTenants: true, Labels: map[string]string{"odd": "true"}})
	require.NoError(t, err)
	assert.Len(t, items, count/2)

	logtest.Create(t, server.Log, "demo", "later", instance(""))
	assert.Len(t, replay(ctx, t, c, client.Filter{Kind: instances}), count+1)
	after := replay(ctx, t, c, client.Filter{Cursor: cursor})
	require.Len(t, after, 1)
	assert.Equal(t, "later", after[0].Subject)
}
