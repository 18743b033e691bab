package ovsdb

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

// TLS names the PEM files for addresses that start with ssl. They are read for each
// session, so they can be renewed.
type TLS struct {
	CAFile   string `json:"caFile,omitempty"`
	CertFile string `json:"certFile,omitempty"`
	KeyFile  string `json:"keyFile,omitempty"`
}

// ParseAddress also reads ssl:HOST:PORT.
func (files TLS) ParseAddress(text string) (Address, error) {
	target, secure := strings.CutPrefix(text, "ssl:")
	if !secure {
		return ParseAddress(text)
	}
	if _, port, _ := net.SplitHostPort(target); port == "" {
		return Address{}, fmt.Errorf("%q is not ssl:HOST:PORT", text)
	}
	if files.CAFile == "" || files.CertFile == "" || files.KeyFile == "" {
		return Address{}, fmt.Errorf("%q needs caFile, certFile and keyFile", text)
	}
	return Address{Network: "ssl", Target: target, files: files}, nil
}

// dial trusts any server that the CA has signed, as Open vSwitch does: the
// certificates of ovs-pki do not name the address.
func (files TLS) dial(ctx context.Context, target string) (net.Conn, error) {
	own, ownErr := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	ca, caErr := os.ReadFile(files.CAFile)
	if err := errors.Join(ownErr, caErr); err != nil {
		return nil, err
	}
	trusted := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	if !trusted.Roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s holds no certificate", files.CAFile)
	}
	dialer := tls.Dialer{Config: &tls.Config{
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
		InsecureSkipVerify:   true, // VerifyConnection takes its place.
		VerifyConnection: func(state tls.ConnectionState) error {
			for _, certificate := range state.PeerCertificates[1:] {
				trusted.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(trusted)
			return err
		},
	}}
	return dialer.DialContext(ctx, "tcp", target)
}
