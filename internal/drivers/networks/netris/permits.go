package netris

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Netris's ACLs are one list of permits, and any entry that matches lets a packet
// pass. So an entry made from one host's rules must not match a host on another
// subnet, whose own rules have a say too. Such traffic has entries for each pair.

// attached is a port's attachment, with the addresses that its entries name.
type attached struct {
	*fabric.Attachment
	vpc       number
	addresses []netip.Addr
	// paired is true in a network with several subnets.
	paired bool
}

func (a attached) egress() []fabric.Rule {
	if len(a.Egress) == 0 {
		return []fabric.Rule{{Protocol: "all", Peer: anywhere}}
	}
	return a.Egress
}

// ownPermits are the entries that the port's own rules decide.
func (a attached) ownPermits() (permits []permit) {
	for _, address := range a.addresses {
		own := single(address)
		for _, r := range a.Ingress {
			for _, peer := range a.withoutOtherSubnets(r.Peer) {
				if in := permitOf(r, peer, own); len(a.Egress) == 0 {
					permits = append(permits, in) // open egress carries the replies
				} else {
					permits = append(permits, in.withReplies(anyPort)...)
				}
			}
		}
		for _, r := range a.egress() {
			for _, peer := range a.withoutOtherSubnets(r.Peer) {
				permits = append(permits, permitOf(r, own, peer).withReplies(clientPorts)...)
			}
		}
	}
	return permits
}

func (a attached) withoutOtherSubnets(peer netip.Prefix) []netip.Prefix {
	if !a.paired {
		return []netip.Prefix{peer}
	}
	var others, ranges netipx.IPSetBuilder
	others.AddPrefix(a.Subnet.Network.CIDR)
	others.RemovePrefix(a.Subnet.CIDR)
	otherSet, _ := others.IPSet()
	ranges.AddPrefix(peer)
	ranges.RemoveSet(otherSet)
	set, _ := ranges.IPSet() // it only reports ranges that are not valid, and leaves them out
	return set.Prefixes()
}

// permitsTo are the entries for what a's egress and the receiver's ingress both allow.
func (a attached) permitsTo(receiver attached) (permits []permit) {
	for _, src := range a.addresses {
		for _, dst := range receiver.addresses {
			all := permitOf(fabric.Rule{Protocol: "all"}, single(src), single(dst))
			for _, sent := range all.allowedBy(a.egress(), dst) {
				for _, received := range sent.allowedBy(receiver.Ingress, src) {
					permits = append(permits, received.withReplies(clientPorts)...)
				}
			}
		}
	}
	return permits
}

// allows is true if the port's own rules have nothing against a pair's entry.
func (a attached) allows(p permit) bool {
	src, dst := p.src.Addr(), p.dst.Addr()
	return slices.Contains(a.addresses, src) && slices.Contains(p.allowedBy(a.egress(), dst), p) ||
		slices.Contains(a.addresses, dst) && slices.Contains(p.allowedBy(a.Ingress, src), p)
}

// allowedBy gives the part of p that each of the rules allows with that peer.
func (p permit) allowedBy(rules []fabric.Rule, peer netip.Addr) (parts []permit) {
	for _, r := range rules {
		part, rule := p, permitOf(r, p.src, p.dst)
		if part.protocol == "all" {
			part.protocol = rule.protocol
		}
		part.dstPorts = portRange{max(p.dstPorts.from, rule.dstPorts.from), min(p.dstPorts.to, rule.dstPorts.to)}
		if r.Peer.Contains(peer) && (rule.protocol == "all" || rule.protocol == part.protocol) && part.dstPorts.from <= part.dstPorts.to {
			parts = append(parts, part)
		}
	}
	return parts
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
