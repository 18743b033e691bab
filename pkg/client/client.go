// Package client applies, deletes, reads, watches and waits for Metalbus's
// resources, over NATS.
//
// A request or query is retried until its context's deadline, or for 30 seconds
// if it has none. Wait and Watch go on until their context ends.
package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
)

// Context is the content of a context file: where to connect, and as whom.
type Context struct {
	URL string `json:"url"`
	// Creds is the path of a NATS credentials file. It may be empty.
	Creds  string `json:"creds"`
	Tenant string `json:"tenant"`
	// CA is the path of the certificates that verify the server. It makes TLS
	// a must. Without it, a server that has TLS is verified by the system's.
	CA string `json:"ca,omitempty"`
	// Simulated is true if the hosts are, so that no instance can be reached at its address.
	Simulated bool `json:"simulated,omitempty"`
	// HTTPURL and Token are for the HTTP API, which this package does not use.
	HTTPURL string `json:"httpURL,omitempty"`
	Token   string `json:"token,omitempty"`
}

// LoadContext reads a context file. A relative path in it is taken from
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
	for _, file := range []*string{&c.Creds, &c.CA} {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	return c, nil
}

// Client acts for one tenant. It is safe for concurrent use.
type Client struct {
	conn     *nats.Conn
	tenant   string
	operator bool
	ownsConn bool
	readOnly bool
	silence  *silence
}

// Connect opens a connection that reconnects until Close is called. In a cluster
// it also leaves a server through which nothing is answered.
func Connect(c Context, options ...nats.Option) (*Client, error) {
	defaults := []nats.Option{nats.Name("metalbus-client"), nats.MaxReconnects(-1)}
	if c.Creds != "" {
		defaults = append(defaults, nats.UserCredentials(c.Creds))
	}
	if c.CA != "" {
		defaults = append(defaults, nats.RootCAs(c.CA))
	}
	conn, err := nats.Connect(c.URL, append(defaults, options...)...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("%w: %w: the credentials are revoked, expired, or not this server's; or Metalbus is starting for the first time, and has no accounts yet", ErrUnreachable, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: connect to NATS: %w", ErrUnreachable, err)
	}
	return &Client{conn: conn, tenant: c.Tenant, ownsConn: true, readOnly: isReadOnly(conn), silence: &silence{}}, nil
}

// isReadOnly lets a request fail at once: the server would give it no reply.
func isReadOnly(conn *nats.Conn) bool {
	if conn == nil || conn.Opts.UserJWT == nil {
		return false
	}
	token, _ := conn.Opts.UserJWT() // without one, the decoding fails
	claims, err := jwt.DecodeUserClaims(token)
	return err == nil && claims.Pub.Deny.Contains("metalbus.requests.>")
}

// Conn returns the client's connection.
func (c *Client) Conn() *nats.Conn { return c.conn }

// ReadOnly reports whether the client's credentials allow no requests.
func (c *Client) ReadOnly() bool { return c.readOnly }

// New returns a client for tenant on a connection that stays the caller's.
func New(conn *nats.Conn, tenant string) *Client {
	return &Client{conn: conn, tenant: tenant, readOnly: isReadOnly(conn)}
}

// For returns a client on the same connection that acts for tenant as the
// operator. The connection must be the operator's or a service's.
func (c *Client) For(tenant string) *Client {
	return &Client{conn: c.conn, tenant: tenant, operator: true, readOnly: c.readOnly, silence: c.silence}
}

// Tenant returns the tenant that the client acts for.
func (c *Client) Tenant() string { return c.tenant }

// Close closes the connection of a client that Connect returned.
func (c *Client) Close() {
	if c.ownsConn {
		c.conn.Close()
	}
}
