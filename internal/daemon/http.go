package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/findings"
	"github.com/metalbus/metalbus/internal/control/service"
)

const httpTimeout = 30 * time.Second

// listen serves probes and metrics until ctx ends. It comes before NATS, so
// that a process which waits for it is alive and not ready.
func (d *Daemon) listen(ctx context.Context) error {
	d.metrics.Connection(ctx, d.ready, d.lag)
	if d.opts.Config.HTTP.Listen == "" {
		return nil
	}
	listener, err := net.Listen("tcp", d.opts.Config.HTTP.Listen)
	if err != nil {
		return fmt.Errorf("http.listen: %w", err)
	}
	d.HTTPAddress = listener.Addr().String()
	mux := http.NewServeMux()
	// No outage is mended by a restart, and a process that needs one ends itself.
	mux.Handle("GET /healthz", answerProbe(func() error { return nil }))
	mux.Handle("GET /readyz", answerProbe(d.ready))
	mux.Handle("GET /metrics", d.metrics.Handler())
	server := &http.Server{Handler: mux, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, ErrorLog: zap.NewStdLog(d.opts.Logger)}
	context.AfterFunc(ctx, func() { server.Close() })
	d.upkeep.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.opts.Logger.Error("probes and metrics are no longer served", zap.Error(err))
		}
	})
	return nil
}

func answerProbe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func (d *Daemon) ready() error {
	switch {
	case !d.open.Load() || d.awaitsAPI.Load():
		return errors.New("waiting for NATS, or loading the event log")
	case !d.Bus.Conn.IsConnected():
		return errors.New("not connected to NATS")
	case !d.Log.Live():
		return errors.New("the view of the event log is not live")
	case d.Bus.Stuck(""):
		return errors.New("NATS cannot write to its disk")
	}
	return d.leases.Err()
}

func (d *Daemon) lag() time.Duration {
	if !d.open.Load() {
		return time.Since(d.opened)
	}
	return d.Log.Lag()
}

// measure reports on one run of a service. What describes the whole
// installation comes from one service's holder, so that sums are right.
func (d *Daemon) measure(ctx context.Context, name string, env *service.Env) error {
	env.CountNetworkCall = d.metrics.NetworkCall
	switch name {
	case service.Provisioning:
		d.metrics.Fleet(ctx, d.Log)
	case service.API:
		d.metrics.Findings(ctx, findings.Source{Log: d.Log, Store: env.StoreFindings, UnisolatedTenants: env.Config.API.UnisolatedTenants}.List)
		return d.metrics.Requests(ctx, d.Bus.Conn)
	}
	return nil
}
