package bus

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
)

// visitPatience bounds a command's wait for a server, where a service waits for ever.
const visitPatience = 5 * time.Second

// Join connects a command to a server that runs, embedded in another process or not.
func Join(ctx context.Context, c config.NATS) (*Bus, error) {
	if c.Embedded() {
		c.URLs = []string{LocalURL(c.Listen)}
	}
	patience, cancel := context.WithTimeout(ctx, visitPatience)
	defer cancel()
	b, err := Open(patience, c, zap.NewNop())
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errors.New("NATS with JetStream does not answer at the configured address: check that it runs")
	}
	return b, err
}

// Visit is Join, but opens an embedded store that no process has open. It does
// so at an address that no client knows.
func Visit(ctx context.Context, c config.NATS) (*Bus, error) {
	if c.Embedded() {
		private := c
		private.Listen = "127.0.0.1:0"
		if b, err := Open(ctx, private, zap.NewNop()); !errors.Is(err, errStoreInUse) {
			return b, err
		}
	}
	return Join(ctx, c)
}

// trustOnly expects the embedded server's own certificate, which need not name
// this machine.
func trustOnly(c config.NATS) nats.Option {
	return func(o *nats.Options) error {
		pair, err := tls.LoadX509KeyPair(c.TLSCertFile, c.TLSKeyFile)
		if err != nil {
			return fmt.Errorf("nats.tlsCertFile, nats.tlsKeyFile: %w", err)
		}
		trust := &tls.Config{RootCAs: x509.NewCertPool()}
		trust.RootCAs.AddCert(pair.Leaf)
		if len(pair.Leaf.DNSNames) > 0 {
			trust.ServerName = pair.Leaf.DNSNames[0]
		} else if len(pair.Leaf.IPAddresses) > 0 {
			trust.ServerName = pair.Leaf.IPAddresses[0].String()
		}
		return nats.Secure(trust)(o)
	}
}
