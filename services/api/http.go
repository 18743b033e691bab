package api

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/services/api/internal/console"
	"github.com/metalbus/metalbus/services/api/internal/requests"
	"github.com/metalbus/metalbus/services/api/internal/signon"
	"github.com/metalbus/metalbus/services/api/internal/web"
)

const (
	headerTimeout = 10 * time.Second
	// transferTimeout bounds the arrival of a request, and a console's file.
	transferTimeout = time.Minute
	idleTimeout     = 2 * time.Minute
	maxHeaderBytes  = 32 << 10
	// farewell lets requests that are stored be answered so, when the process stops.
	farewell = 2 * time.Second
)

// RunHTTP serves the HTTP API and the console until ctx ends. Unlike Run it
// needs no lease, and of env only Config, Logger, NATS, Log, SecretStore and Audit.
func RunHTTP(ctx context.Context, env service.Env, listener net.Listener) error {
	conn, err := ownConnection(env.NATS, "http")
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	// Whoever can reach the port can cause these, as by a failed TLS handshake.
	noise, err := zap.NewStdLogAt(env.Logger, zap.DebugLevel)
	if err != nil {
		return err
	}
	signOn, err := signon.New(ctx, env)
	if err != nil {
		return err
	}
	settings := env.Config.API.HTTP
	server := &http.Server{
		Handler: web.New(ctx, web.Options{
			NATS: conn, JetStream: js, Log: env.Log, Requests: &requests.Handler{SecretStore: env.SecretStore, JetStream: js},
			Console: console.Handler(), Streams: settings.Streams, Patience: time.Duration(settings.Wait), Audit: env.Audit, SignOn: signOn,
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout, ReadTimeout: transferTimeout, WriteTimeout: transferTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: noise,
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	_ = server.Shutdown(last) // Close ends those who are left
	return nil
}
