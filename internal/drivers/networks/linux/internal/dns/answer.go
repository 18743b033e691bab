// Package dns resolves the names of one network's instances, and passes other names on.
package dns

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// ttl is short, since a name moves when its instance is made anew. It is in
// seconds, and holds for the absence of a name too.
const ttl = 5

// siteRanges have no public names.
var siteRanges = slices.Concat(fabric.PrivateRanges, fabric.MetadataRanges, fabric.MustParseRanges("127.0.0.0/8", "fc00::/7", "fe80::/10"))

// Network is what the server knows of its network. The functions are called for
// each query, from many goroutines.
type Network struct {
	// Domain is the network's zone, such as default.internal.
	Domain string
	// Ranges are the network's, of both families. Only their addresses get answers.
	Ranges []netip.Prefix
	// Addresses gives those of the host with a name, which is in lower case and
	// has no domain. It gives none if there is no such host.
	Addresses func(host string) []netip.Addr
	// Host gives the name, without the domain, of the host at an address, or "".
	Host func(netip.Addr) string
	// Upstreams gives the resolvers that a client's other queries go to. It gives
	// none for a client that has no way out, since a query can carry data.
	Upstreams func(client netip.Addr) []netip.AddrPort
}

func (n Network) has(address netip.Addr) bool {
	return slices.ContainsFunc(n.Ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}

// answer returns nil if the query is for an upstream.
func (n Network) answer(query *dns.Msg) *dns.Msg {
	q := query.Question[0]
	name, domain := dns.CanonicalName(q.Name), dns.CanonicalName(n.Domain)
	reversed, rest := parseReverse(name)
	switch {
	case query.Opcode != dns.OpcodeQuery, q.Qclass != dns.ClassINET, q.Qtype == dns.TypeAXFR, q.Qtype == dns.TypeIXFR:
		return failure(query, dns.RcodeRefused)
	case n.Domain != "" && dns.IsSubDomain(domain, name):
		return n.forward(query, name, domain)
	case slices.ContainsFunc(n.Ranges, func(r netip.Prefix) bool { return r.Contains(reversed.Addr()) && r.Bits() <= reversed.Bits() }):
		return n.reverse(query, reversed, rest)
	// An upstream would tell of the site's own machines. After a refusal, a host
	// that is on another network too asks that one's resolver.
	case dns.IsSubDomain("internal.", name), dns.IsSubDomain("local.", name),
		dns.CountLabel(name) == 1 && (q.Qtype == dns.TypeA || q.Qtype == dns.TypeAAAA),
		slices.ContainsFunc(siteRanges, func(r netip.Prefix) bool { return r.Contains(reversed.Addr()) }):
		return failure(query, dns.RcodeRefused)
	}
	return nil
}

func (n Network) forward(query *dns.Msg, name, domain string) *dns.Msg {
	q := query.Question[0]
	if name == domain {
		if q.Qtype == dns.TypeSOA {
			return found(query, domain, soa(domain))
		}
		return found(query, domain)
	}
	addresses := n.Addresses(strings.TrimSuffix(name, "."+domain))
	if len(addresses) == 0 {
		return absent(query, domain)
	}
	var records []dns.RR
	for _, address := range addresses {
		switch {
		case address.Is4() && q.Qtype == dns.TypeA:
			records = append(records, &dns.A{Hdr: header(q.Name, dns.TypeA), A: address.AsSlice()})
		case address.Is6() && q.Qtype == dns.TypeAAAA:
			records = append(records, &dns.AAAA{Hdr: header(q.Name, dns.TypeAAAA), AAAA: address.AsSlice()})
		}
	}
	return found(query, domain, records...)
}

func (n Network) reverse(query *dns.Msg, reversed netip.Prefix, rest int) *dns.Msg {
	q, zone := query.Question[0], "ip6.arpa."
	if reversed.Addr().Is4() {
		zone = "in-addr.arpa."
	}
	if rest > 0 {
		return absent(query, zone)
	}
	// To call a part of an address absent would deny every name below it (RFC 8020).
	if !reversed.IsSingleIP() {
		return found(query, zone)
	}
	switch host := n.Host(reversed.Addr()); {
	case host == "" || n.Domain == "":
		return absent(query, zone)
	case q.Qtype == dns.TypePTR:
		return found(query, zone, &dns.PTR{Hdr: header(q.Name, dns.TypePTR), Ptr: dns.Fqdn(host + "." + n.Domain)})
	}
	return found(query, zone)
}

// parseReverse gives the range that a name under in-addr.arpa or ip6.arpa spells,
// and how many labels are left before that. Any other name gives the zero range.
func parseReverse(name string) (reversed netip.Prefix, rest int) {
	size, width, base := 4, 8, 10
	if dns.IsSubDomain("ip6.arpa.", name) {
		size, width, base = 16, 4, 16
	} else if !dns.IsSubDomain("in-addr.arpa.", name) {
		return netip.Prefix{}, 0
	}
	labels := dns.SplitDomainName(name)
	raw, bits := make([]byte, size), 0
	for rest = len(labels) - 2; rest > 0 && bits < size*8; rest-- {
		digit, err := strconv.ParseUint(labels[rest-1], base, width)
		if err != nil || strconv.FormatUint(digit, base) != labels[rest-1] {
			break
		}
		raw[bits/8] |= byte(digit) << (8 - width - bits%8)
		bits += width
	}
	address, _ := netip.AddrFromSlice(raw)
	return netip.PrefixFrom(address, bits), rest
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

func soa(zone string) dns.RR {
	return &dns.SOA{Hdr: header(zone, dns.TypeSOA), Ns: zone, Mbox: zone, Serial: 1, Minttl: ttl}
}

func failure(query *dns.Msg, code int) *dns.Msg { return new(dns.Msg).SetRcode(query, code) }

// found answers for a name that exists, though perhaps with no record of the type.
func found(query *dns.Msg, zone string, records ...dns.RR) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.Answer = true, records
	if len(records) == 0 {
		reply.Ns = []dns.RR{soa(zone)} // tells caches how long to remember that
	}
	return reply
}

func absent(query *dns.Msg, zone string) *dns.Msg {
	reply := found(query, zone)
	reply.Rcode = dns.RcodeNameError
	return reply
}
