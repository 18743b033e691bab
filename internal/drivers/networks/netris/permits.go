package netris

import (
	"net/netip"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Netris judges a packet once, so one permit that matches is enough to let it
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

// ownPermits are what the port's own rules ask for, before they are confined.
func (a attached) ownPermits() (permits []acl) {
	for _, address := range a.addresses {
		own := single(address)
		for _, r := range a.Ingress {
			if in := permitOf(r, r.Peer, own); len(a.Egress) == 0 {
				permits = append(permits, in) // open egress carries the replies
			} else {
				permits = append(permits, in.withReplies(anyPort)...)
			}
		}
		for _, r := range a.egress() {
			permits = append(permits, permitOf(r, own, r.Peer).withReplies(clientPorts)...)
		}
	}
	return permits
}

// permitsTo are the entries for what a's egress and the receiver's ingress both allow.
func (a attached) permitsTo(receiver attached) (permits []acl) {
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
func (a attached) allows(p acl) bool {
	src, dst := p.src.Addr(), p.dst.Addr()
	return slices.Contains(a.addresses, src) && slices.Contains(p.allowedBy(a.egress(), dst), p) ||
		slices.Contains(a.addresses, dst) && slices.Contains(p.allowedBy(a.Ingress, src), p)
}

// allowedBy gives the part of p that each of the rules allows with that peer.
func (p acl) allowedBy(rules []fabric.Rule, peer netip.Addr) (parts []acl) {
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
