package dns

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	// upstreamTimeout leaves time for a second upstream in the 5 s that a client waits.
	upstreamTimeout = 2 * time.Second
	maxUpstreams    = 3
)

// SystemResolvers gives those of a file such as /etc/resolv.conf, or none if it cannot be read.
func SystemResolvers(path string) (resolvers []netip.AddrPort) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil
	}
	for _, text := range config.Servers {
		if address, err := netip.ParseAddr(text); err == nil {
			resolvers = append(resolvers, netip.AddrPortFrom(address, 53))
		}
	}
	return resolvers
}

// passOn asks the upstreams in turn, beginning with the one that answered last.
func (s *Server) passOn(ctx context.Context, transport string, query *dns.Msg, upstreams []netip.AddrPort) *dns.Msg {
	if len(upstreams) == 0 {
		return failure(query, dns.RcodeRefused)
	}
	select {
	case s.passing <- struct{}{}:
		defer func() { <-s.passing }()
	default:
		return failure(query, dns.RcodeServerFailure)
	}
	// Only the question goes on: no option, record or ID of the client's.
	out := new(dns.Msg).SetQuestion(query.Question[0].Name, query.Question[0].Qtype)
	out.CheckingDisabled, out.AuthenticatedData = query.CheckingDisabled, query.AuthenticatedData
	out.SetEdns0(maxUDPSize, query.IsEdns0() != nil && query.IsEdns0().Do())
	first := int(s.preferred.Load())
	for i := range min(len(upstreams), maxUpstreams) {
		next := (first + i) % len(upstreams)
		reply, err := s.exchange(ctx, transport, out, upstreams[next])
		if err == nil {
			s.preferred.Store(int32(next))
			reply.Id, reply.Question, reply.RecursionDesired = query.Id, query.Question, query.RecursionDesired
			reply.Extra = slices.DeleteFunc(reply.Extra, func(r dns.RR) bool { return r.Header().Rrtype == dns.TypeOPT })
			return reply
		}
	}
	return failure(query, dns.RcodeServerFailure)
}

func (s *Server) exchange(ctx context.Context, transport string, query *dns.Msg, upstream netip.AddrPort) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, upstreamTimeout)
	defer cancel()
	conn, err := s.dial(ctx, transport, upstream.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reply, _, err := new(dns.Client).ExchangeWithConnContext(ctx, query, &dns.Conn{Conn: conn})
	switch {
	case err != nil:
		return nil, err
	case !reply.Response || len(reply.Question) != 1 || !strings.EqualFold(reply.Question[0].Name, query.Question[0].Name):
		return nil, errors.New("the answer is to another question")
	case reply.Rcode == dns.RcodeRefused || reply.Rcode > 0xf:
		return nil, errors.New("the upstream does not serve the gateway")
	}
	return reply, nil
}
