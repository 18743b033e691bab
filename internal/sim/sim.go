// Package sim runs a simulated rack: machines behind Ironic's API and Redfish,
// on a network with or without real packets.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/enrol"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/ironicapi"
	"github.com/metalbus/metalbus/internal/sim/redfish"
	"github.com/metalbus/metalbus/internal/sim/store"
)

// defaultHosts is the size of a new rack.
const defaultHosts = 8

// Options describe a rack.
type Options struct {
	// Dir keeps the rack across restarts. Packets needs it.
	Dir string
	// Hosts is defaultHosts for a new rack if 0. A rack can grow, but never shrinks.
	Hosts int
	// Spares is how many more machines it has, which are not enrolled.
	Spares int
	// Instant ends every transition before its call is answered. Otherwise each
	// step of one takes Step, a second by default.
	Instant bool
	Step    time.Duration
	// CallbackTimeout is how long Backend waits for an agent, 10 s by default.
	CallbackTimeout time.Duration
	// Packets cables the hosts to Switch, which is bridge (the default) or ovs.
	// The process must have called netns.Isolate.
	Packets bool
	Switch  string
	// IronicURL is a real Ironic, to use in place of the simulated one.
	IronicURL string
	// MaxVersion, such as 108 for API 1.108, plays an older Ironic.
	MaxVersion int
	// User turns on HTTP basic authentication for the simulated Ironic.
	User, Password string
	Logger         *zap.Logger
}

// Rack is a running rack.
type Rack struct {
	// URL serves Ironic's API, Redfish and the calls of package control.
	URL string
	// Backend reaches this rack's nodes, and no others. It has no credentials.
	Backend config.Driver
	// Manager is the network manager that fits the rack.
	Manager      config.NetworkManager
	ExternalCIDR string
	// Cabling is nil without packets.
	Cabling *cabling.Rack

	db       *store.DB
	listener net.Listener
	hardware *hardware.Rack
	ironic   *ironicapi.Server
	nodes    enrol.Rack
	traffic  traffic
	close    func() error
}

// identity is what makes a rack the same one after a restart.
type identity struct {
	ID      uuid.UUID `json:"id"`
	Address string    `json:"address"`
	// Enrolled counts the machines that were given to the simulated Ironic, so
	// that a database that was emptied stays so.
	Enrolled int `json:"enrolled"`
}

// Start runs a rack until ctx ends or Close is called.
func Start(ctx context.Context, o Options) (_ *Rack, err error) {
	if o.Hosts < 0 || o.Spares < 0 || max(o.Hosts, o.Spares, o.Hosts+o.Spares) > hardware.MaxMachines {
		return nil, fmt.Errorf("a simulated rack has 1 to %d hosts, not %d", hardware.MaxMachines, o.Hosts+o.Spares)
	}
	o.Logger = cmp.Or(o.Logger, zap.NewNop())
	r := &Rack{ExternalCIDR: cabling.ExternalCIDR}
	if r.db, err = store.Open(o.Dir); err != nil {
		return nil, err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute}
	r.close = sync.OnceValue(func() error { return r.stop(server) })
	defer func() {
		if err != nil {
			_ = r.Close()
		}
	}()
	if err := r.build(ctx, o); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	r.ironic.Register(mux)
	redfish.BMC{DB: r.db, Rack: r.hardware}.Register(mux)
	r.registerControl(mux)
	server.Handler = r.askPassword(r.traffic.watch(mux))
	go func() { _ = server.Serve(r.listener) }() // it ends with Close
	if o.IronicURL != "" {
		if err := r.nodes.In(ctx, o.IronicURL, r.enrolled()); err != nil {
			return nil, err
		}
	}
	r.describe(o)
	context.AfterFunc(ctx, func() { _ = r.Close() })
	return r, nil
}

// Close stops the rack. What it has in Dir stays.
func (r *Rack) Close() error { return r.close() }

func (r *Rack) stop(server *http.Server) error {
	err := server.Close()
	if r.ironic != nil {
		_ = r.db.Update(func() error { r.ironic.StopConsoles(); return nil }) // it saves nothing
	}
	err = errors.Join(err, r.db.Close())
	if r.listener != nil {
		_ = r.listener.Close() // the server has closed it, unless it had not begun to serve
	}
	if r.Cabling != nil {
		err = errors.Join(err, r.Cabling.Close())
	}
	return err
}

func (r *Rack) build(ctx context.Context, o Options) error {
	saved, err := store.Load[identity](r.db, "rack")
	if err != nil {
		return err
	}
	self := append(saved, &identity{ID: uuid.New(), Address: anyPort})[0]
	if r.hardware, err = hardware.Open(r.db, [3]byte(self.ID[:])); err != nil {
		return err
	}
	if r.listener, err = listen(self.Address); err != nil {
		return err
	}
	self.Address = r.listener.Addr().String()
	r.URL = "http://" + self.Address
	r.nodes = enrol.Rack{ID: self.ID, BMC: r.URL}
	return r.db.Update(func() error {
		r.db.Put("rack", "identity", self)
		spares := r.hardware.Spares()
		r.hardware.Grow(spares + cmp.Or(o.Hosts, len(r.hardware.Machines())-spares, defaultHosts))
		r.hardware.GrowSpares(o.Spares)
		if err := r.cable(ctx, o); err != nil {
			return err
		}
		return r.openIronic(o, self)
	})
}

const anyPort = "127.0.0.1:0"

// listen prefers the last run's address, which config files and a real Ironic still hold.
func listen(address string) (net.Listener, error) {
	if listener, err := net.Listen("tcp", address); err == nil {
		return listener, nil
	}
	return net.Listen("tcp", anyPort)
}

func (r *Rack) openIronic(o Options, self *identity) (err error) {
	step := cmp.Or(o.Step, time.Second)
	if o.Instant {
		step = 0
	}
	r.ironic, err = ironicapi.Open(ironicapi.Options{
		DB: r.db, Rack: r.hardware, Logger: o.Logger, Step: step, MaxVersion: o.MaxVersion, User: o.User, Password: o.Password,
		BMCPort: strconv.Itoa(r.listener.Addr().(*net.TCPAddr).Port),
	})
	if err != nil || o.IronicURL != "" {
		return err
	}
	for _, m := range r.hardware.Machines()[self.Enrolled:] {
		if self.Enrolled++; m.Spare {
			continue
		}
		if err := r.ironic.Enrol(r.nodes.Node(m), r.nodes.Ports(m, m.Name)); err != nil {
			return fmt.Errorf("enrol %s: %w", m.Name, err)
		}
	}
	return nil
}

// Machines gives a copy of every host's hardware, in order.
func (r *Rack) Machines() (machines []hardware.Machine) {
	r.db.View(func() {
		for _, m := range r.hardware.Machines() {
			machine := *m
			machine.Ports = slices.Clone(m.Ports)
			machines = append(machines, machine)
		}
	})
	return machines
}
