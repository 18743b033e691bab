package bus

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/internal/config"
)

// transport returns the options that protect this process's own connections.
func (b *Bus) transport(c config.NATS) []nats.Option {
	switch {
	case b.embedded != nil && c.TLSCertFile != "":
		// The certificate need not name this machine, or be trusted on it.
		return []nats.Option{nats.InProcessServer(b.embedded)}
	case c.TLSCertFile != "":
		return []nats.Option{trustOnly(c)} // Join, to another process's embedded server
	case c.CAFile != "" && b.embedded == nil:
		return []nats.Option{nats.RootCAs(c.CAFile)}
	case c.NeedsTLS() && b.embedded == nil:
		return []nats.Option{nats.Secure()}
	}
	return nil
}

// checkListener is the last guard before the embedded server listens.
func checkListener(c config.NATS) error {
	if err := c.CheckListener(); err != nil || c.TLSCertFile == "" {
		return err
	}
	if _, err := tls.LoadX509KeyPair(c.TLSCertFile, c.TLSKeyFile); err != nil {
		return fmt.Errorf("nats.tlsCertFile, nats.tlsKeyFile: %w", err)
	}
	return nil
}

// explainRefusal adds what to do about a connection that failed.
func explainRefusal(err error) error {
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("connect to NATS: %w; check that nats.keyFile, nats.credsFile or nats.username belongs to this server", err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return fmt.Errorf("connect to NATS: %w; give the server a certificate, or set nats.plaintext and no nats.caFile", err)
	}
	return fmt.Errorf("connect to NATS: %w", err)
}
