package netris_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
)

// secondSubnet gives an attachment at 10.0.2.9, on a new subnet of the bed's network.
func (b *bed) secondSubnet(ingress ...fabric.Rule) fabric.Link {
	s := b.subnet
	s.ID, s.CIDR, s.Gateway = uuid.NewString(), netip.MustParsePrefix("10.0.2.0/24"), netip.MustParseAddr("10.0.2.1")
	require.NoError(b, b.driver.EnsureSubnet(b.Context(), s))
	port := on(s, ingress...)
	port.Untagged().Address = netip.MustParseAddr("10.0.2.9")
	return port
}

func tcp(port uint16) fabric.Rule {
	return fabric.Rule{Protocol: "tcp", PortFrom: port, PortTo: port, Peer: anywhere}
}

func TestOpenEgressOpensNoHostOnASubnetThatCameLater(t *testing.T) {
	b := newBed(t, 2)
	b.wire(1, fixed(b.subnet, 9))
	require.Equal(t, 27, count(b.Objects(), "acl "))
	b.wire(2, b.secondSubnet(tcp(5432)))
	require.Equal(t, 43, count(b.Objects(), fmt.Sprintf("acl metalbus-port-%d_", b.id(fmt.Sprint("/api/v2/ports?switchID=", b.id("/api/v2/hw", host(1))), "eth0"))))

	assert.True(t, b.permits("tcp", "10.0.1.9:40000", "10.0.2.9:5432", false))
	assert.True(t, b.permits("tcp", "10.0.2.9:5432", "10.0.1.9:40000", true))
	assert.False(t, b.permits("tcp", "10.0.1.9:40000", "10.0.2.9:22", false))
	assert.False(t, b.permits("tcp", "10.0.2.9:40000", "10.0.1.9:22", false))
	assert.False(t, b.permits("icmp", "10.0.1.9:0", "10.0.2.9:0", false))
	for _, outside := range []string{"192.0.2.1:443", "11.1.0.1:443"} {
		assert.True(t, b.permits("tcp", "10.0.1.9:40000", outside, false))
		assert.True(t, b.permits("tcp", outside, "10.0.2.9:5432", false))
	}
}

func TestAHostThatWasNotWiredSinceTheStartOpensNoneOnALaterSubnet(t *testing.T) {
	// As for a network with a public range, no denial covers the later subnet.
	open := func(s *netris.Settings) { s.Allowed = []string{"10.0.0.0/16"} }
	b := newBed(t, 3, open)
	b.wire(1, fixed(b.subnet, 9, tcp(22)))
	neighbour := b.tenant()
	b.wire(3, fixed(neighbour, 9))
	b.restart(open)
	b.wire(2, b.secondSubnet())

	assert.False(t, b.permits("tcp", "10.0.1.9:40000", "10.0.2.9:22", false))
	assert.False(t, b.permits("tcp", "10.0.1.9:40000", "10.1.0.1:22", false))
	assert.True(t, b.permits("tcp", "10.0.1.9:40000", "192.0.2.1:443", false))
	assert.True(t, b.permits("tcp", "192.0.2.1:40000", "10.0.1.9:22", false))
	b.writes()
	b.wire(3, fixed(neighbour, 9))
	assert.Empty(t, b.writes(), "another network with the same range was left alone")
}

func TestAfterARestartAPairsEntriesStayUntilEitherPortObjects(t *testing.T) {
	b := newBed(t, 2)
	sender, receiver := fixed(b.subnet, 9), b.secondSubnet(tcp(80), tcp(443))
	b.wire(1, sender)
	b.wire(2, receiver)
	b.restart()
	b.writes()
	b.wire(1, sender)
	b.wire(2, receiver)
	assert.Empty(t, b.writes())

	b.restart()
	receiver.Untagged().Ingress = []fabric.Rule{tcp(443)}
	b.wire(2, receiver)
	assert.False(t, b.permits("tcp", "10.0.1.9:40000", "10.0.2.9:80", false))
	assert.True(t, b.permits("tcp", "10.0.1.9:40000", "10.0.2.9:443", false))

	b.restart()
	b.wire(1)
	assert.False(t, b.permits("tcp", "10.0.1.9:40000", "10.0.2.9:443", false))
	b.wire(2)
	assert.Zero(t, count(b.Objects(), "acl "))
}

func TestBetweenSubnetsAConnectionNeedsTheSendersEgressAndTheReceiversIngress(t *testing.T) {
	b, random := newBed(t, 2), rand.New(rand.NewPCG(1, 2))
	rules := func() (rules []fabric.Rule) {
		for range random.IntN(3) {
			r := fabric.Rule{
				Protocol: []string{"all", "tcp", "udp"}[random.IntN(3)],
				Peer:     netip.MustParsePrefix([]string{"10.0.0.0/15", "10.0.0.0/16", "10.0.1.0/24", "10.0.2.9/32"}[random.IntN(4)]),
			}
			if r.Protocol != "all" {
				r.PortFrom = uint16(80 + random.IntN(3))
				r.PortTo = r.PortFrom + uint16(random.IntN(2))
			}
			rules = append(rules, r)
		}
		return rules
	}
	allow := func(rules []fabric.Rule, protocol string, port uint16, peer netip.Addr) bool {
		return slices.ContainsFunc(rules, func(r fabric.Rule) bool {
			return r.Peer.Contains(peer) && (r.Protocol == "all" || r.Protocol == protocol && r.PortFrom <= port && port <= r.PortTo)
		})
	}
	ports := []fabric.Link{fixed(b.subnet, 9), b.secondSubnet()}
	b.wire(1, ports[0])
	b.wire(2, ports[1])
	passed := 0
	for range 25 {
		n := random.IntN(2)
		edited := *ports[n].Untagged()
		edited.Ingress, edited.Egress = rules(), rules()
		ports[n].Attachments = []fabric.Attachment{edited}
		b.wire(n+1, ports[n])
		for i, port := range ports {
			from, to := port.Untagged(), ports[1-i].Untagged()
			for _, protocol := range []string{"tcp", "udp"} {
				for port := uint16(79); port < 85; port++ {
					want := (len(from.Egress) == 0 || allow(from.Egress, protocol, port, to.Address)) && allow(to.Ingress, protocol, port, from.Address)
					client, server := fmt.Sprint(from.Address, ":40000"), fmt.Sprint(to.Address, ":", port)
					require.Equal(t, want, b.permits(protocol, client, server, false), "%s to %s with %v and %v", protocol, server, from.Egress, to.Ingress)
					if want {
						require.True(t, b.permits(protocol, server, client, true), "the reply")
						passed++
					}
				}
			}
		}
	}
	assert.Positive(t, passed)
}
