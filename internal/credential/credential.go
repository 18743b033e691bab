// Package credential reads the secrets and certificates that drivers' settings name.
package credential

import (
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/metalbus/metalbus/internal/config"
)

// Read is config.ReadSecret for a secret that must not be empty.
func Read(key, file, env string) (string, error) {
	secret, err := config.ReadSecret(key, file, env)
	if err == nil && secret == "" {
		err = fmt.Errorf("%sFile: %s is empty", key, file)
	}
	return secret, err
}

// CA reads the PEM certificates that a caFile setting names.
func CA(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("caFile: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(text), "\ufeff"))) {
		return nil, fmt.Errorf("caFile: %s holds no PEM certificate", path)
	}
	return pool, nil
}
