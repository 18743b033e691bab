package daemon

import (
	"crypto/tls"
	"fmt"
	"net"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/config/certfile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/services/api"
)

// ServeAPI serves the HTTP API and the console until Close, if the configuration
// has an address for them. It needs no lease, so a standby serves them too.
func (d *Daemon) ServeAPI() error {
	settings := d.opts.Config.API.HTTP
	if settings.Listen == "" {
		return nil
	}
	listener, url, err := listenForAPI(settings)
	if err != nil {
		return err
	}
	d.APIURL = url
	logger := d.opts.Logger.With(zap.String("service", service.API))
	env := service.Env{Config: d.opts.Config, Logger: logger, NATS: d.Bus.Conn, Log: d.Log, SecretStore: d.secretStore, Audit: d.Audit}
	d.upkeep.Go(func() {
		defer listener.Close()
		err := bus.Patiently(d.life, logger, "NATS", func() error { return api.RunHTTP(d.life, env, listener) })
		if d.life.Err() == nil {
			d.fail(fmt.Errorf("the HTTP API is no longer served: %w", err))
		}
	})
	return nil
}

func listenForAPI(settings config.APIListener) (_ net.Listener, url string, err error) {
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("api.http.listen: %w", err)
	}
	if settings.TLSCertFile == "" {
		return listener, "http://" + listener.Addr().String(), nil
	}
	pair, err := certfile.Open(settings.TLSCertFile, settings.TLSKeyFile)
	if err != nil {
		listener.Close()
		return nil, "", fmt.Errorf("api.http.tlsCertFile, api.http.tlsKeyFile: %w", err)
	}
	// Over HTTP/1.1 a browser has only six connections for all its streams.
	secure := &tls.Config{GetCertificate: pair.Get, NextProtos: []string{"h2", "http/1.1"}}
	return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
}
