package doctor

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/config/certfile"
)

// certificates judges the configured ones, and those that an outside server
// has shown on conn, which may be nil.
func certificates(c *config.Config, conn *nats.Conn) (all findings) {
	if conn != nil && !c.NATS.Embedded() {
		if state, err := conn.TLSConnectionState(); err == nil {
			all = judgeChain("the certificate of NATS", slices.Concat(state.PeerCertificates, slices.Concat(state.VerifiedChains...)), time.Now())
		}
	}
	for _, file := range [][3]string{{"nats.tlsCertFile", c.NATS.TLSCertFile, c.NATS.TLSKeyFile}, {"api.http.tlsCertFile", c.API.HTTP.TLSCertFile, c.API.HTTP.TLSKeyFile}} {
		if file[1] == "" {
			continue
		}
		chain, err := readChain(file[1])
		if err == nil && file[2] != "" {
			_, err = certfile.Open(file[1], file[2])
		}
		all.addFailure(err, file[0], "put the certificate and its key back: until then the last pair is served, and the next start fails")
		all = append(all, judgeChain("the certificate in "+file[0], chain, time.Now())...)
	}
	return all
}

func readChain(path string) (chain []*x509.Certificate, err error) {
	text, err := os.ReadFile(path)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			chain = append(chain, certificate)
		}
	}
	return chain, err
}

// judgeChain warns a month ahead, or in the last quarter of a shorter life,
// before which whatever renews it has not yet been due.
func judgeChain(subject string, chain []*x509.Certificate, now time.Time) (all findings) {
	if len(chain) == 0 {
		return nil
	}
	first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	left, notice := first.NotAfter.Sub(now), min(30*24*time.Hour, first.NotAfter.Sub(first.NotBefore)/4)
	severity := warning
	if left < notice/4 {
		severity = critical
	}
	all.addIf(left < notice, severity, "CertificateExpiring", subject, "it is valid until "+first.NotAfter.UTC().Format(time.RFC3339),
		"renew it, with `metalbus init --renew` if that made it, and reload an outside NATS server")
	return all
}
