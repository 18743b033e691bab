package install

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The files of an installation that has TLS.
const (
	CAFile      = "ca.pem"
	CAKeyFile   = "ca.key"
	CertFile    = "server.pem"
	CertKeyFile = "server.key"
)

const (
	day        = 24 * time.Hour
	caLifetime = 20 * 365 * day
	// serverLifetime is the longest that macOS accepts.
	serverLifetime = 825 * day
)

func checkNames(names []string) error {
	for _, name := range names {
		if net.ParseIP(name) == nil && len(validation.IsDNS1123Subdomain(strings.TrimPrefix(strings.ToLower(name), "*."))) > 0 {
			return fmt.Errorf("--tls-name: %q is neither a host name nor an address", name)
		}
	}
	return nil
}

// Renew writes a server certificate for this machine, for names, and for those
// of the one that it replaces. It makes a CA only if dir has none, so contexts
// that were handed out keep working.
func Renew(dir string, names []string) error {
	if err := checkNames(names); err != nil {
		return err
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	ca, err := tls.LoadX509KeyPair(in(CAFile), in(CAKeyFile))
	if _, absent := os.Lstat(in(CAFile)); errors.Is(absent, fs.ErrNotExist) {
		ca, err = certify(&x509.Certificate{
			Subject: pkix.Name{CommonName: "Metalbus CA"}, NotAfter: time.Now().Add(caLifetime),
			IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}, nil, in(CAFile), in(CAKeyFile))
	}
	if err != nil {
		return fmt.Errorf("the CA in %s: %w", dir, err)
	}
	names = append(slices.Clone(names), "localhost", "127.0.0.1", "::1")
	if name, err := os.Hostname(); err == nil && checkNames([]string{name}) == nil {
		names = append(names, name)
	}
	if old, err := tls.LoadX509KeyPair(in(CertFile), in(CertKeyFile)); err == nil {
		names = append(names, old.Leaf.DNSNames...)
		for _, address := range old.Leaf.IPAddresses {
			names = append(names, address.String())
		}
	}
	server := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Metalbus NATS"}, NotAfter: time.Now().Add(serverLifetime - day), KeyUsage: x509.KeyUsageDigitalSignature,
		// A cluster's servers are one another's clients.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if address := net.ParseIP(name); address == nil {
			server.DNSNames = append(server.DNSNames, name)
		} else if !address.IsUnspecified() {
			server.IPAddresses = append(server.IPAddresses, address)
		}
	}
	_, err = certify(server, &ca, in(CertFile), in(CertKeyFile))
	return err
}

// certify writes a new key and its certificate, which without an issuer signs itself.
func certify(template *x509.Certificate, issuer *tls.Certificate, certFile, keyFile string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-day) // clients' clocks may lag
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	if err := errors.Join(writePrivate(keyFile, keyPEM), writePrivate(certFile, certPEM)); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}
