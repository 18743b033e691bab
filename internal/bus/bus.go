// Package bus is the NATS side of Metalbus: the embedded server, the services'
// connection, and the tenants' accounts on the server.
package bus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/config/secretfile"
	"github.com/metalbus/metalbus/internal/identity/account"
)

const (
	callTimeout   = 10 * time.Second
	reconnectWait = 250 * time.Millisecond
)

// Bus is a process's connection to the services' account.
type Bus struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
	// URL is what a client connects to. Several are separated by commas.
	URL string
	// Keys is nil on a server whose accounts Metalbus does not manage.
	Keys *account.Keys

	system   *nats.Conn
	embedded *embedded
}

// Open starts the embedded server, or waits for an outside one, and connects.
// The connection comes back by itself for as long as the Bus is open.
func Open(ctx context.Context, c config.NATS, logger *zap.Logger) (_ *Bus, err error) {
	b := &Bus{URL: strings.Join(c.URLs, ",")}
	switch {
	case c.Embedded():
		if b.embedded, err = startEmbedded(c, logger, toServe); err == nil {
			b.Keys, b.URL = b.embedded.keys, LocalURL(b.embedded.config.Listen)
		}
	case c.HasKey():
		b.Keys, err = account.KeysOf(c)
	default:
		logger.Warn("tenants are not isolated: without nats.keyFile, everyone shares one NATS account")
	}
	if err == nil {
		err = Patiently(ctx, logger, "NATS", func() error { return b.connect(ctx, c, logger) })
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close ends the connection, and stops the embedded server.
func (b *Bus) Close() {
	b.Conn.Close()
	b.system.Close()
	if b.embedded != nil {
		b.embedded.stop()
	}
}

// connect goes on from where an earlier try stopped.
func (b *Bus) connect(ctx context.Context, c config.NATS, logger *zap.Logger) (err error) {
	if b.Conn == nil {
		if b.Conn, err = b.dial(c, "services", (*account.Keys).ServicesCredentials, logChanges(logger)); err != nil {
			return err
		}
		StayWithMajority(b.Conn)
	}
	if b.JS, err = jetstream.New(b.Conn, jetstream.WithDefaultTimeout(callTimeout)); err != nil {
		return err
	}
	_, err = b.JS.AccountInfo(ctx)
	if errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) && b.Keys != nil && b.Conn.AuthRequired() {
		err = errAccountLoading
	}
	if err != nil {
		return fmt.Errorf("use JetStream: %w", err)
	}
	if b.Keys == nil {
		return nil
	}
	if !b.Conn.AuthRequired() {
		return errors.New("nats.keyFile: the server has no accounts; run it with the nats-server.conf that `metalbus init` wrote")
	}
	if b.system == nil {
		if b.system, err = b.dial(c, "system", (*account.Keys).SystemCredentials, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})); err != nil {
			return err
		}
		b.stayWithServices()
	}
	_, err = b.push(ctx, b.Keys.KeyAccount(), change{create: true, replace: true})
	return err
}

func (b *Bus) dial(c config.NATS, name string, credentials func(*account.Keys) ([]byte, error), reporting nats.Option) (*nats.Conn, error) {
	opts := []nats.Option{
		nats.Name("metalbus " + name), nats.Timeout(callTimeout), nats.PingInterval(callTimeout), reporting,
		nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.IgnoreAuthErrorAbort(),
		nats.NoCallbacksAfterClientClose(),
	}
	opts = append(opts, b.transport(c)...)
	if c.Username != "" {
		password, err := secretfile.Read("nats.password", c.PasswordFile, c.PasswordEnv)
		if err != nil {
			return nil, err
		}
		opts = append(opts, nats.UserInfo(c.Username, password))
	}
	if c.CredsFile != "" {
		opts = append(opts, nats.UserCredentials(c.CredsFile))
	}
	if b.Keys != nil {
		creds, err := credentials(b.Keys)
		if err != nil {
			return nil, err
		}
		opts = append(opts, nats.UserCredentialBytes(creds))
	}
	conn, err := nats.Connect(b.URL, opts...)
	if err != nil {
		return nil, explainRefusal(err)
	}
	return conn, nil
}

// logChanges logs an outage's start and end, and an error once however often
// it repeats. The library runs these callbacks one at a time.
func logChanges(logger *zap.Logger) nats.Option {
	return func(o *nats.Options) error {
		last := ""
		o.DisconnectedErrCB = func(_ *nats.Conn, err error) {
			logger.Warn("the connection to NATS is lost; reconnecting", zap.Error(err))
		}
		o.ReconnectedCB = func(conn *nats.Conn) {
			last = ""
			logger.Info("the connection to NATS is back", zap.String("server", conn.ConnectedAddr()))
		}
		o.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if err.Error() != last {
				last = err.Error()
				logger.Warn("NATS reports an error", zap.Error(err))
			}
		}
		return nil
	}
}

// errSlowLogin matches what a server says when a busy machine has delayed a
// login. The library has no name for it, and compares the text.
var errSlowLogin = errors.New("nats: authentication timeout")

// errAccountLoading stands for what a new cluster's leader says for a moment: that the
// services' account has no JetStream. An account that our key has made always has it.
var errAccountLoading = errors.New("the cluster's leader has not loaded the services' account yet")

// Transient reports whether an error comes of NATS being away or busy.
func Transient(err error) bool {
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return false
	}
	for _, cause := range []error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoServers, nats.ErrNoResponders, errSlowLogin, errAccountLoading,
		nats.ErrReconnectBufExceeded, nats.ErrDisconnected, jetstream.ErrNoStreamResponse,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		// A cluster that is still forming cannot place a new stream. Only the text tells that from a lack of room.
		forming := refusal.ErrorCode == jetstream.ErrorCode(server.JSClusterNoPeersErrF) && strings.Contains(refusal.Description, "peer offline")
		return forming || refusal.Code == http.StatusServiceUnavailable
	}
	dial, ok := errors.AsType[*net.OpError](err)
	return ok && dial.Op == "dial"
}

// Patiently tries until the error is not transient, and logs when a wait for
// the named thing starts and ends.
func Patiently(ctx context.Context, logger *zap.Logger, what string, try func() error) error {
	waited := false
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try()
		if err != nil && !Transient(err) {
			return struct{}{}, backoff.Permanent(err)
		}
		if err != nil && !waited {
			waited = true
			logger.Warn("waiting for "+what, zap.Error(err))
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(reconnectWait)), backoff.WithMaxElapsedTime(0))
	if waited && err == nil {
		logger.Info("the wait for " + what + " has ended")
	}
	return err
}
