// Package redfish reads a server through its BMC, which disturbs nothing that runs there.
package redfish

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/common"
	schema "github.com/stmcginnis/gofish/redfish"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

const (
	requestTimeout = 30 * time.Second
	maxReplyBytes  = 4 << 20
)

// What an error may wrap. No error holds the login, or text from a reply that could echo it.
var (
	ErrLogin       = errors.New("the BMC refuses the user name or the password")
	ErrCertificate = errors.New("the BMC's certificate is not trusted")
	ErrSystem      = errors.New("the BMC's address does not name one system")
)

// Client reads one system.
type Client struct {
	api       *gofish.APIClient
	system    *schema.ComputerSystem
	transport *http.Transport
}

// Open logs in and finds the system. ctx also bounds every later call.
func Open(ctx context.Context, bmc backend.BMC) (_ *Client, err error) {
	trust := &tls.Config{InsecureSkipVerify: bmc.Insecure}
	if bmc.CABundle != "" {
		trust.RootCAs = x509.NewCertPool()
		trust.RootCAs.AppendCertsFromPEM([]byte(bmc.CABundle))
	}
	c := &Client{transport: &http.Transport{TLSClientConfig: trust}}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	// Sessions are scarce on a BMC, and a crash would leave one open.
	c.api, err = gofish.ConnectContext(ctx, gofish.ClientConfig{
		Endpoint: bmc.Origin(), Username: bmc.Username, Password: bmc.Password, BasicAuth: true,
		HTTPClient: &http.Client{Timeout: requestTimeout, Transport: oneBMC{c.transport, bmc.Origin()}},
	})
	if err != nil {
		return nil, err
	}
	path := bmc.System
	if path == "" {
		if path, err = c.onlySystem(); err != nil {
			return nil, err
		}
	}
	if c.system, err = schema.GetComputerSystem(c.api, path); errors.Is(err, errNotFound) {
		err = fmt.Errorf("%w: it has no %s", ErrSystem, path)
	}
	if err != nil {
		return nil, err
	}
	c.system.ODataID = path
	return c, nil
}

func (c *Client) onlySystem() (string, error) {
	var systems struct{ Members common.Links }
	if err := c.Get("/redfish/v1/Systems", &systems); err != nil {
		return "", err
	}
	if n := len(systems.Members); n != 1 {
		return "", fmt.Errorf("%w: it has %d, so add the path of one, such as /redfish/v1/Systems/1", ErrSystem, n)
	}
	return systems.Members[0].String(), nil
}

// Close ends the connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// SystemPath is where the system is, such as /redfish/v1/Systems/1.
func (c *Client) SystemPath() string { return c.system.ODataID }

// Get decodes the resource at path.
func (c *Client) Get(path string, into any) error {
	response, err := c.api.Get(path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(into)
}

var errNotFound = errors.New("the BMC has no such resource")

// oneBMC keeps a link or a redirect from leading elsewhere, and turns refusals into errors of our own.
type oneBMC struct {
	http.RoundTripper
	origin string
}

func (b oneBMC) RoundTrip(request *http.Request) (*http.Response, error) {
	to := request.URL.Scheme + "://" + request.URL.Host
	if to != b.origin && to+map[string]string{"https": ":443", "http": ":80"}[request.URL.Scheme] != b.origin {
		return nil, errors.New("the BMC refers to another address")
	}
	// gofish would close each connection, and a handshake takes a BMC longer than a request.
	request = request.Clone(request.Context())
	request.Close = false
	response, err := b.RoundTripper.RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("%w: %w", ErrCertificate, err)
	} else if err != nil {
		return nil, err
	}
	switch code := response.StatusCode; {
	case code < http.StatusBadRequest:
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
		return response, nil
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		err = ErrLogin
	case code == http.StatusNotFound:
		err = errNotFound
	default:
		err = fmt.Errorf("the BMC answers with status %d", code)
	}
	response.Body.Close()
	return nil, err
}
