package netris_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
)

// reaches checks what passes between 10.0.1.9 and each peer, in either direction.
func (b *bed) reaches(want bool, peers ...string) {
	b.Helper()
	for _, peer := range peers {
		for _, protocol := range []string{"tcp", "udp", "icmp"} {
			assert.Equal(b, want, b.permits(protocol, "10.0.1.9:40000", peer+":22", false), "%s to %s", protocol, peer)
			assert.Equal(b, want, b.permits(protocol, peer+":40000", "10.0.1.9:22", false), "%s from %s", protocol, peer)
		}
	}
}

func everythingWith(peers ...string) (rules []fabric.Rule) {
	for _, peer := range peers {
		rules = append(rules, fabric.Rule{Protocol: "all", Peer: netip.MustParsePrefix(peer)})
	}
	return rules
}

func TestTenantsReachNoPrivateRangeUnlessItIsAllowed(t *testing.T) {
	// 10.0.7.1 is in the network's range, but on none of its subnets.
	private := []string{"10.0.7.1", "10.30.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "198.18.0.1"}
	for _, quirks := range []netristest.Quirks{{}, {DenyFirst: true}, {PermitAll: true}, {PermitAll: true, DenyFirst: true}} {
		t.Run(fmt.Sprint("PermitAll=", quirks.PermitAll, ",DenyFirst=", quirks.DenyFirst), func(t *testing.T) {
			b := newBed(t, 2)
			b.SetQuirks(quirks)
			port := fixed(b.subnet, 9, everythingWith("0.0.0.0/0", "10.30.0.1/32", "192.168.0.0/16", "10.0.0.0/8")...)
			port.Untagged().Egress = port.Untagged().Ingress
			restart := func(allowed, blocked []string) {
				b.restart(func(s *netris.Settings) {
					if s.Allowed, s.Blocked = allowed, blocked; quirks.PermitAll {
						s.ACLDefaultPolicy = "permit"
					}
				})
				require.NoError(t, b.driver.EnsureSubnet(t.Context(), b.subnet))
				b.wire(1, port)
			}

			restart(nil, nil)
			b.reaches(false, private...)
			b.reaches(false, "10.0.2.9")
			b.reaches(true, "192.0.2.1", "10.0.1.1")

			second := b.secondSubnet(everythingWith("0.0.0.0/0")...)
			b.wire(2, second)
			b.reaches(false, private...)
			b.reaches(true, "192.0.2.1", "10.0.2.9")

			b.wire(2)
			require.NoError(t, b.driver.RemoveSubnet(t.Context(), second.Untagged().Subnet))
			b.reaches(false, "10.0.2.9")

			restart([]string{"10.30.0.0/16"}, []string{"10.30.1.0/24", "192.0.2.0/25"})
			b.reaches(true, "10.30.0.1", "192.0.2.129")
			b.reaches(false, "10.30.1.1", "10.31.0.1", "192.0.2.1")

			b.wire(1)
			require.NoError(t, b.driver.RemoveSubnet(t.Context(), b.subnet))
			assert.Zero(t, count(b.Objects(), "acl "))
		})
	}
}

// The stand-in only matches these addresses against its entries: nothing is sent.
func TestNoSettingOpensLinkLocalOrMetadataAddresses(t *testing.T) {
	b := newBed(t, 1)
	for _, policy := range []string{"deny", "permit"} {
		for _, allowed := range [][]string{nil, {"0.0.0.0/0"}} {
			b.SetQuirks(netristest.Quirks{PermitAll: policy == "permit"})
			b.restart(func(s *netris.Settings) { s.ACLDefaultPolicy, s.Allowed = policy, allowed })
			require.NoError(t, b.driver.EnsureSubnet(t.Context(), b.subnet))
			b.wire(1, fixed(b.subnet, 9, everythingWith("0.0.0.0/0", "169.254.169.254/32")...))
			b.reaches(false, "169.254.0.1", "169.254.169.254", "100.100.100.200", "168.63.129.16", "192.0.0.192")
			b.reaches(true, "192.0.2.1")
		}
	}
}

func TestAChangeThatFailsAtAnyWriteOpensNoPrivateRange(t *testing.T) {
	b := newBed(t, 1)
	// Each try gets one write further. The second round replaces the denial of 192.168.0.0/16.
	for _, allowed := range [][]string{nil, {"192.168.0.0/18"}} {
		b.restart(func(s *netris.Settings) { s.Allowed = allowed })
		done := false
		for try := 0; try < 33 && !done; try++ {
			budget := make(chan struct{}, 1)
			b.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method != http.MethodPost || r.URL.Path != "/api/acl" {
					return false
				}
				select {
				case budget <- struct{}{}:
					return false
				default:
					w.WriteHeader(http.StatusBadRequest)
					return true
				}
			})
			done = b.tryWire(1, fixed(b.subnet, 9)) == nil
			b.reaches(false, "192.168.64.1", "192.168.128.1", "10.30.0.1")
		}
		require.True(t, done)
	}
}

func TestARangeThatIsNoneIsRefusedByItsField(t *testing.T) {
	_, err := netris.New(netris.Settings{Allowed: []string{"lan"}, Blocked: []string{"fd00::/8"}}, zap.NewNop())
	assert.ErrorContains(t, err, "allowed[0]")
	assert.ErrorContains(t, err, "blocked[0]")
}
