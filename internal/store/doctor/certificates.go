package doctor

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/internal/config"
)

// certificates judges the configured ones, and those that an outside server
// has shown on conn, which may be nil.
func certificates(c *config.Config, conn *nats.Conn) (all findings) {
	if conn != nil && !c.NATS.Embedded() {
		if state, err := conn.TLSConnectionState(); err == nil {
			all = judgeChain("the certificate of NATS", slices.Concat(state.PeerCertificates, slices.Concat(state.VerifiedChains...)), time.Now())
		}
	}
	for _, file := range [][2]string{{"nats.tlsCertFile", c.NATS.TLSCertFile}, {"api.http.tlsCertFile", c.API.HTTP.TLSCertFile}} {
		if file[1] == "" {
			continue
		}
		chain, err := readChain(file[1])
		all.addFailure(err, file[0], "put the certificate back before the next start")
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
		"renew it, with `metalbus init --renew` if that made it, and restart what serves it")
	return all
}
