package config

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// IsLoopback reports whether a host, without a port, is only this machine.
// Names other than localhost are not, whatever they resolve to now.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host) // a name gives the zero address
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// exposed reports whether NATS traffic can leave this machine.
func (n NATS) exposed() bool {
	if n.Embedded() {
		host, _, _ := net.SplitHostPort(n.Listen) // an error leaves no host, which counts as any
		return !IsLoopback(host)
	}
	return slices.ContainsFunc(n.URLs, func(text string) bool {
		u, err := url.Parse(text)
		return err != nil || !IsLoopback(u.Hostname())
	})
}

// NeedsTLS reports whether a connection without TLS must be refused.
func (n NATS) NeedsTLS() bool { return n.exposed() && !n.Plaintext }

// HasKey reports whether Metalbus manages the server's accounts.
func (n NATS) HasKey() bool { return n.KeyFile != "" || n.KeyEnv != "" }

// CheckListener refuses an embedded server that would be open to the network.
func (n NATS) CheckListener() error {
	return errors.Join(
		check(n.HasKey() || !n.exposed(), "nats.listen: an address beyond loopback needs authentication; set nats.keyFile, which `metalbus init` makes"),
		check(n.TLSCertFile != "" || !n.NeedsTLS(), "nats.listen: an address beyond loopback needs TLS; set nats.tlsCertFile and nats.tlsKeyFile, "+
			"which `metalbus init --renew` makes, or else nats.plaintext"),
		check((n.TLSCertFile == "") == (n.TLSKeyFile == ""), "nats.tlsCertFile: goes together with nats.tlsKeyFile"),
		check(n.TLSCertFile == "" || !n.Plaintext, "nats.plaintext: cannot be combined with nats.tlsCertFile"),
	)
}
