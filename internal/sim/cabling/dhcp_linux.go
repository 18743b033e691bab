package cabling

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/insomniacslk/dhcp/iana"
	"go.uber.org/zap"
	"go4.org/netipx"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

const (
	// Real clients start at 4 s, which would be most of a simulated boot.
	firstRetry   = 100 * time.Millisecond
	slowestRetry = 3 * time.Second
	// requestPatience is how long an offer is pursued before asking afresh.
	requestPatience = 15 * time.Second
)

var errRefused = errors.New("the DHCP server refused the address")

// dhcpClient keeps one port configured, as RFC 2131 describes.
type dhcpClient struct {
	port     hostPort
	log      *zap.Logger
	renewNow reconcile.Signal
	// firmware asks as UEFI's PXE client does.
	firmware bool
}

func retries() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: slowestRetry, Multiplier: 1.5, RandomizationFactor: 0.2}
}

// run says nothing of failures: a port that is isolated, or that its owner has
// taken down, is in order.
func (c *dhcpClient) run(ctx context.Context) {
	pause := retries()
	for ctx.Err() == nil {
		ack, err := c.acquire(ctx)
		if err == nil {
			pause.Reset()
			err = c.hold(ctx, ack)
		}
		c.log.Debug("a simulated host has no lease", zap.String("port", c.port.Name), zap.Error(err))
		reconcile.Sleep(ctx, pause.NextBackOff())
	}
}

func (c *dhcpClient) acquire(ctx context.Context) (*dhcpv4.DHCPv4, error) {
	conn, err := netns.In(c.port.ns, func() (net.PacketConn, error) {
		return nclient4.NewRawUDPConn(c.port.Name, dhcpv4.ClientPort)
	})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	discover, err := dhcpv4.NewDiscovery(c.port.hardwareAddr(), c.options()...)
	if err != nil {
		return nil, err
	}
	offer, err := exchange(ctx, conn, net.IPv4bcast, discover, dhcpv4.MessageTypeOffer)
	if err != nil {
		return nil, err
	}
	request, err := dhcpv4.NewRequestFromOffer(offer, c.options()...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	return exchange(ctx, conn, net.IPv4bcast, request, dhcpv4.MessageTypeAck)
}

func (c *dhcpClient) options() []dhcpv4.Modifier {
	all := []dhcpv4.Modifier{dhcpv4.WithRequestedOptions(dhcpv4.OptionClasslessStaticRoute, dhcpv4.OptionDomainNameServer, dhcpv4.OptionDomainName, dhcpv4.OptionDNSDomainSearchList)}
	if c.firmware {
		all = append(all,
			dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00007:UNDI:003016")),
			dhcpv4.WithOption(dhcpv4.OptClientArch(iana.EFI_X86_64)))
	}
	return all
}

// hold uses a lease until it is refused or runs out.
func (c *dhcpClient) hold(ctx context.Context, ack *dhcpv4.DHCPv4) error {
	held := leased(ack)
	for {
		err := c.port.configure([]addressing{held})
		if err == nil {
			ack, err = c.extend(ctx, ack)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return errors.Join(err, c.port.unconfigure(held))
		}
		next := leased(ack)
		if next.address != held.address || !slices.Equal(next.routes, held.routes) {
			if err := c.port.unconfigure(held); err != nil {
				return err
			}
		}
		held = next
	}
}

// extend waits until a lease is due, then asks its server, and at last any.
func (c *dhcpClient) extend(ctx context.Context, ack *dhcpv4.DHCPv4) (*dhcpv4.DHCPv4, error) {
	start, length := time.Now(), ack.IPAddressLeaseTime(time.Hour)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.renewNow:
	case <-time.After(ack.IPAddressRenewalTime(length / 2)):
	}
	conn, err := netns.In(c.port.ns, func() (*net.UDPConn, error) {
		return server4.NewIPv4UDPConn(c.port.Name, &net.UDPAddr{Port: dhcpv4.ClientPort})
	})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	request, err := dhcpv4.NewRenewFromAck(ack, c.options()...)
	if err != nil {
		return nil, err
	}
	ask := func(server net.IP, until time.Duration) (*dhcpv4.DHCPv4, error) {
		ctx, cancel := context.WithDeadline(ctx, start.Add(until))
		defer cancel()
		return exchange(ctx, conn, server, request, dhcpv4.MessageTypeAck)
	}
	renewed, err := ask(ack.ServerIdentifier(), ack.IPAddressRebindingTime(length/8*7))
	if err == nil || errors.Is(err, errRefused) {
		return renewed, err
	}
	return ask(net.IPv4bcast, length)
}

// exchange repeats a message until it is answered or refused, or ctx ends.
func exchange(ctx context.Context, conn net.PacketConn, server net.IP, message *dhcpv4.DHCPv4, want dhcpv4.MessageType) (*dhcpv4.DHCPv4, error) {
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	pause, buffer := retries(), make([]byte, 1500)
	for {
		// In this order, so that the deadline never hides the end of ctx.
		if err := errors.Join(conn.SetReadDeadline(time.Now().Add(pause.NextBackOff())), ctx.Err()); err != nil {
			return nil, err
		}
		// A cable that is down at its other end loses the packet, and may say so.
		_, _ = conn.WriteTo(message.ToBytes(), &net.UDPAddr{IP: server, Port: dhcpv4.ServerPort})
		reply, err := awaitReply(conn, buffer, message, want)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return reply, err
		}
	}
}

func awaitReply(conn net.PacketConn, buffer []byte, to *dhcpv4.DHCPv4, want dhcpv4.MessageType) (*dhcpv4.DHCPv4, error) {
	for {
		n, _, err := conn.ReadFrom(buffer)
		if err != nil {
			return nil, err
		}
		reply, err := dhcpv4.FromBytes(buffer[:n])
		if err != nil || reply.OpCode != dhcpv4.OpcodeBootReply || reply.TransactionID != to.TransactionID || !bytes.Equal(reply.ClientHWAddr, to.ClientHWAddr) {
			continue
		}
		switch reply.MessageType() {
		case want:
			return reply, nil
		case dhcpv4.MessageTypeNak:
			return nil, errRefused
		}
	}
}

// leased is the configuration that an acknowledgement asks for.
func leased(ack *dhcpv4.DHCPv4) addressing {
	mask := ack.SubnetMask()
	if mask == nil {
		mask = ack.YourIPAddr.DefaultMask()
	}
	address, _ := netipx.FromStdIPNet(&net.IPNet{IP: ack.YourIPAddr, Mask: mask})
	a := addressing{address: address, search: strings.Fields(ack.DomainName())}
	if list := ack.DomainSearch(); list != nil {
		a.search = list.Labels
	}
	for _, server := range ack.DNS() {
		a.resolvers = append(a.resolvers, netipx.MustFromStdIP(server))
	}
	for _, r := range ack.ClasslessStaticRoute() {
		to, _ := netipx.FromStdIPNet(r.Dest)
		a.routes = append(a.routes, route{to: to, via: netipx.MustFromStdIP(r.Router)})
	}
	// RFC 3442: classless routes replace the router option.
	if routers := ack.Router(); len(a.routes) == 0 && len(routers) > 0 {
		a.routes = []route{{to: netip.PrefixFrom(netip.IPv4Unspecified(), 0), via: netipx.MustFromStdIP(routers[0])}}
	}
	return a
}
