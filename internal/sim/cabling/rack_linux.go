package cabling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// The gateway machine's links.
const (
	uplink           = "uplink"
	provisioningLink = "provisioning"
	trunk            = "trunk"
	// provisioningCable leads to the provisioning namespace, from the gateway or the switch.
	provisioningCable = "provcable"
)

// firstPortIndex numbers a host's ports, so that they are found whatever a
// tenant calls them. It is above any index at the cable's other end: where the
// two are equal, the kernel takes up to a second to notice a carrier.
const firstPortIndex = 100000

// Rack is a cabled rack. Its methods may be called at once.
type Rack struct {
	dir    string
	kind   Switch
	log    *zap.Logger
	hosts  []Host
	places map[string]*place
	share  io.Closer
	exec   *execService
	close  func() error
}

// Build cables a rack, with every host off. The process must have called
// netns.Isolate; if not, the error wraps netns.ErrUnavailable.
func Build(ctx context.Context, o Options) (*Rack, error) {
	if err := o.validate(); err != nil {
		return nil, fmt.Errorf("cable the rack: %w", err)
	}
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return nil, err
	}
	r := &Rack{dir: dir, kind: o.Switch, log: cmp.Or(o.Logger, zap.NewNop()), hosts: o.Hosts, places: map[string]*place{}}
	r.close = sync.OnceValue(r.takeDown)
	if r.share, err = r.ManagerDir().Share(); err != nil {
		return nil, fmt.Errorf("cable the rack: %w", err)
	}
	if err := r.build(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("cable the rack: %w", err), r.Close())
	}
	return r, nil
}

// ManagerDir is the folder for the network manager's own namespaces, and the
// one to give netns.Join.
func (r *Rack) ManagerDir() netns.Dir { return netns.Dir(filepath.Join(r.dir, "networks")) }

func (r *Rack) placeDir() netns.Dir { return netns.Dir(filepath.Join(r.dir, "places")) }

// Path is the file that pins a host's or another place's namespace.
func (r *Rack) Path(place string) string { return r.placeDir().Path(place) }

// Hosts are the hosts that the rack was built with.
func (r *Rack) Hosts() []Host { return r.hosts }

func (r *Rack) build(ctx context.Context) error {
	machines := []Host{{Name: Gateway}, {Name: Outside}, {Name: Provisioning}}
	if r.kind == OVS {
		machines = append(machines, Host{Name: SwitchPlace})
	}
	for _, machine := range append(machines, r.hosts...) {
		ns, err := newNamespace(r.placeDir(), machine.Name)
		if err != nil {
			return err
		}
		r.places[machine.Name] = &place{name: machine.Name, ports: machine.Ports, ns: ns}
	}
	for _, host := range r.hosts {
		r.places[host.Name].resolvers.path = filepath.Join(r.dir, "resolv-"+host.Name+".conf")
		for i := range host.Ports {
			if err := cmp.Or(ctx.Err(), r.cablePort(r.places[host.Name], i)); err != nil {
				return fmt.Errorf("host %s: %w", host.Name, err)
			}
		}
	}
	if err := r.cableSite(ctx); err != nil {
		return err
	}
	if err := r.bootGateway(ctx); err != nil {
		return err
	}
	var err error
	r.exec, err = serveExec(r)
	return err
}

func (r *Rack) end(place, link string) end { return end{r.places[place].ns, link} }

// switchEnd is where a cable to the given switch port ends.
func (r *Rack) switchEnd(port string) end {
	if r.kind == OVS {
		return r.end(SwitchPlace, port)
	}
	return r.end(Gateway, port)
}

// cable joins a machine's link to a switch port.
func (r *Rack) cable(near end, switchPort string, index int, mac net.HardwareAddr) error {
	far := r.switchEnd(switchPort)
	if err := connect(near, far, index, mac); err != nil || r.kind != OVS {
		return err
	}
	if err := near.ns.FillInChecksums(near.name); err != nil {
		return fmt.Errorf("turn checksum offload off on %s: %w", near.name, err)
	}
	// The switch sees frames through a socket, which its own kernel would see too.
	return errors.Join(far.ns.Sysctl("net/ipv6/conf/"+switchPort+"/disable_ipv6", "1"), far.up())
}

func (r *Rack) cablePort(host *place, i int) error {
	port := host.ports[i]
	return r.cable(end{host.ns, port.Name}, port.SwitchPort, firstPortIndex+i, port.hardwareAddr())
}

// SetCable plugs the cable of a host's port in, or pulls it. Without a switch it takes the host's end down.
func (r *Rack) SetCable(host, port string, plugged bool) error {
	p, err := r.host(host)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(p.ports, func(p Port) bool { return p.Name == port })
	if i < 0 {
		return fmt.Errorf("host %s has no port %q", host, port)
	}
	if r.kind == OVS {
		host, port = SwitchPlace, p.ports[i].SwitchPort
	}
	return r.Links(host, func(h *netlink.Handle) error {
		link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: port}}
		if plugged {
			return h.LinkSetUp(link)
		}
		return h.LinkSetDown(link)
	})
}

// cableSite lays the cables that lead to no host.
func (r *Rack) cableSite(ctx context.Context) error {
	outside, provisioning := r.end(Outside, "eth0"), r.end(Provisioning, "eth0")
	if err := connect(outside, r.end(Gateway, uplink), firstPortIndex, nil); err != nil {
		return err
	}
	if err := r.cable(provisioning, provisioningCable, firstPortIndex, nil); err != nil {
		return err
	}
	// Both would answer anything that the gateway let through.
	err := errors.Join(
		outside.configure(OutsideAddress, GatewayAddress),
		outside.configure(OutsideAddress6, GatewayAddress6),
		provisioning.configure(ProvisioningAddress, GatewayProvisioningAddress),
		provisioning.configure(ProvisioningAddress6, GatewayProvisioningAddress6))
	if err != nil || r.kind != OVS {
		return err
	}
	if err := r.cable(r.end(Gateway, trunk), trunk, firstPortIndex, nil); err != nil {
		return err
	}
	return r.bootSwitch(ctx)
}

func (r *Rack) switchPorts() []string {
	var names []string
	for _, host := range r.hosts {
		for _, port := range host.Ports {
			names = append(names, port.SwitchPort)
		}
	}
	return names
}

func removeAll(dir netns.Dir) error {
	names, err := dir.List()
	for _, name := range names {
		err = errors.Join(err, dir.Remove(name))
	}
	return err
}

// Close takes the rack down, with the network manager's namespaces.
func (r *Rack) Close() error { return r.close() }

func (r *Rack) takeDown() error {
	if r.exec != nil {
		r.exec.stop()
	}
	// Closing a packet socket waits for the kernel, so hosts stop side by side.
	var group errgroup.Group
	group.SetLimit(64)
	for _, p := range r.places {
		group.Go(func() error {
			return p.use(func() error {
				p.halt()
				ns := p.ns
				p.ns = nil
				return ns.Close()
			})
		})
	}
	return errors.Join(group.Wait(), removeAll(r.placeDir()), removeAll(r.ManagerDir()), r.share.Close())
}
