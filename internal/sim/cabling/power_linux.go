package cabling

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/reconcile"
)

// system is the network side of a running host's operating system.
type system struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
	clients []*dhcpClient
}

func (s *system) stop() {
	s.cancel()
	s.running.Wait()
}

func (r *Rack) host(name string) (*place, error) {
	switch p := r.places[name]; name {
	case Gateway, Outside, Provisioning, SwitchPlace:
	default:
		if p != nil {
			return p, nil
		}
	}
	return nil, fmt.Errorf("the rack has no host %q", name)
}

// PowerOn boots a host that is off. Its ports are set up as OpenStack's
// network_data.json says. Like cloud-init, it falls back to DHCP when that
// says nothing of use.
func (r *Rack) PowerOn(host string, networkData []byte) error {
	return r.boot(host, func(ports []Port) []portPlan {
		plans, err := planPorts(ports, networkData)
		if err != nil {
			r.log.Warn("a simulated host cannot use its network data, and tries DHCP", zap.String("host", host), zap.Error(err))
			return dhcpEverywhere(ports)
		}
		return plans
	})
}

// PowerOnFirmware starts a host that has nothing to boot. Its firmware takes a
// lease on each port that gets one, and keeps it.
func (r *Rack) PowerOnFirmware(host string) error {
	return r.boot(host, func(ports []Port) []portPlan {
		return slices.Repeat([]portPlan{{dhcp: true, firmware: true}}, len(ports))
	})
}

// PowerOnBare boots a host that brings its links up and asks for no address.
func (r *Rack) PowerOnBare(host string) error {
	return r.boot(host, func(ports []Port) []portPlan { return make([]portPlan, len(ports)) })
}

func (r *Rack) boot(name string, plan func([]Port) []portPlan) error {
	host, err := r.host(name)
	if err != nil {
		return err
	}
	return host.use(func() error {
		if host.system != nil {
			return nil
		}
		log := r.log.With(zap.String("host", name))
		plans := plan(host.ports)
		links := make([]hostPort, len(plans))
		for i, plan := range plans {
			links[i] = hostPort{ns: host.ns, resolvers: &host.resolvers, number: i}
			if plan.virtual != nil {
				links[i].Port = plan.virtual.Port
				continue
			}
			links[i].Port = host.ports[i]
			if err := withLinks(host.ns, func(h *netlink.Handle) error { return h.LinkSetUp(links[i].link()) }); err != nil {
				return fmt.Errorf("power on %s: port %s: %w", name, links[i].Name, err)
			}
		}
		ctx, cancel := context.WithCancel(context.Background())
		booted := &system{cancel: cancel}
		host.system = booted
		// A real host boots whatever its owner wrote.
		if err := startTrunks(ctx, &booted.running, links, plans); err != nil {
			log.Warn("a simulated host cannot make its bonds and VLANs", zap.Error(err))
		}
		for i, plan := range plans {
			if err := links[i].configure(plan.static); err != nil {
				log.Warn("a simulated host cannot apply its network data", zap.String("port", links[i].Name), zap.Error(err))
			}
			if plan.dhcp {
				client := &dhcpClient{port: links[i], log: log, renewNow: reconcile.NewSignal(), firmware: plan.firmware}
				booted.clients = append(booted.clients, client)
				booted.running.Go(func() { client.run(ctx) })
			}
		}
		return nil
	})
}

// Renew makes a host renew its leases now, as if half their time had passed.
func (r *Rack) Renew(name string) error {
	host, err := r.host(name)
	if err != nil {
		return err
	}
	return host.use(func() error {
		if host.system == nil {
			return fmt.Errorf("host %s is off", name)
		}
		for _, client := range host.system.clients {
			client.renewNow.Raise()
		}
		return nil
	})
}

// PowerOff cuts a host's power. Nothing that ran or was set up there remains.
func (r *Rack) PowerOff(name string) error {
	host, err := r.host(name)
	if err != nil {
		return err
	}
	host.mu.Lock()
	defer host.mu.Unlock()
	if !host.used || host.ns == nil {
		return nil
	}
	err = host.reset(r.placeDir(), func(old *netlink.Handle) (err error) {
		for i := range host.ports {
			err = errors.Join(err, r.carryPort(old, host, i))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("power off %s: %w", name, err)
	}
	host.used = false
	return nil
}

// carryPort moves a port to the host's new namespace, as it left the factory.
func (r *Rack) carryPort(old *netlink.Handle, host *place, i int) error {
	link, err := old.LinkByIndex(firstPortIndex + i)
	if _, deleted := errors.AsType[netlink.LinkNotFoundError](err); deleted {
		return r.cablePort(host, i)
	}
	if err != nil {
		return err
	}
	port := host.ports[i]
	return errors.Join(
		old.LinkSetDown(link),
		old.LinkSetName(link, port.Name),
		old.LinkSetHardwareAddr(link, port.hardwareAddr()),
		old.LinkSetMTU(link, 1500),
		old.SetPromiscOff(link),
		old.LinkSetNsFd(link, host.ns.Fd()))
}
