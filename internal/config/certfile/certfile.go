// Package certfile serves a certificate from its files, so that a renewal needs no restart.
package certfile

import (
	"bytes"
	"crypto/tls"
	"errors"
	"os"
	"sync"
)

// Pair is a certificate and its key. It is safe for concurrent use.
type Pair struct {
	certFile, keyFile string

	mu        sync.Mutex
	cert, key []byte
	current   *tls.Certificate
}

// Open fails unless the files hold a pair now.
func Open(certFile, keyFile string) (*Pair, error) {
	p := &Pair{certFile: certFile, keyFile: keyFile}
	return p, p.read()
}

// Get is a tls.Config's GetCertificate. While the files hold no pair, as between
// the two writes of a renewal, it gives the last one that they did.
func (p *Pair) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.read() // doctor reports files that stay so
	return p.current, nil
}

func (p *Pair) read() error {
	cert, certErr := os.ReadFile(p.certFile)
	key, keyErr := os.ReadFile(p.keyFile)
	if err := errors.Join(certErr, keyErr); err != nil || p.current != nil && bytes.Equal(cert, p.cert) && bytes.Equal(key, p.key) {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err == nil {
		p.cert, p.key, p.current = cert, key, &pair
	}
	return err
}
