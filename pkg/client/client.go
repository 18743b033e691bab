// Package client applies, deletes, reads, watches and waits for Metalbus's
// resources, over NATS.
//
// A request or query is retried until its context's deadline, or for 30 seconds
// if it has none. Wait and Watch go on until their context ends.
package client

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"
)

// Context is the content of a context file: where to connect, and as whom.
type Context struct {
	URL string `json:"url"`
	// Creds is the path of a NATS credentials file. It may be empty.
	Creds  string `json:"creds"`
	Tenant string `json:"tenant"`
}

// LoadContext reads a context file. A relative creds path in it is taken from
// the file's folder.
func LoadContext(path string) (Context, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Context{}, fmt.Errorf("read the context file: %w", err)
	}
	var c Context
	if err := json.Unmarshal(data, &c); err != nil {
		return Context{}, fmt.Errorf(`context file %s: want UTF-8 JSON without a byte order mark, as in {"url", "creds", "tenant"}: %w`, path, err)
	}
	if c.URL == "" || !dnsLabel.MatchString(c.Tenant) {
		return Context{}, fmt.Errorf(`context file %s: it needs a "url", and a "tenant" that is a DNS label`, path)
	}
	if c.Creds != "" && !filepath.IsAbs(c.Creds) {
		c.Creds = filepath.Join(filepath.Dir(path), c.Creds)
	}
	return c, nil
}

// Client acts for one tenant. It is safe for concurrent use.
type Client struct {
	conn     *nats.Conn
	tenant   string
	operator bool
	ownsConn bool
}

// Connect opens a connection that reconnects until Close is called.
func Connect(c Context, options ...nats.Option) (*Client, error) {
	defaults := []nats.Option{nats.Name("metalbus-client"), nats.MaxReconnects(-1)}
	if c.Creds != "" {
		defaults = append(defaults, nats.UserCredentials(c.Creds))
	}
	conn, err := nats.Connect(c.URL, append(defaults, options...)...)
	if err != nil {
		return nil, fmt.Errorf("%w: connect to NATS: %w", ErrUnreachable, err)
	}
	return &Client{conn: conn, tenant: c.Tenant, ownsConn: true}, nil
}

// New returns a client for tenant on a connection that stays the caller's.
func New(conn *nats.Conn, tenant string) *Client { return &Client{conn: conn, tenant: tenant} }

// For returns a client on the same connection that acts for tenant as the
// operator. The connection must be the operator's or a service's.
func (c *Client) For(tenant string) *Client {
	return &Client{conn: c.conn, tenant: tenant, operator: true}
}

// Tenant returns the tenant that the client acts for.
func (c *Client) Tenant() string { return c.tenant }

// Close closes the connection of a client that Connect returned.
func (c *Client) Close() {
	if c.ownsConn {
		c.conn.Close()
	}
}
