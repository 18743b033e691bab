// Package secretfile reads the secrets and certificates that settings name.
package secretfile

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
)

// Read reads the setting <key>Env from the environment if variable is set, and
// otherwise <key>File. An editor's byte order mark and line end are dropped.
func Read(key, file, variable string) (string, error) {
	if variable != "" {
		if secret := trim(os.Getenv(variable)); secret != "" {
			return secret, nil
		}
		// The name is not repeated: the secret itself may have been put there.
		return "", fmt.Errorf("%sEnv: the environment variable that it names is not set", key)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("%sFile: %w", key, err)
	}
	if secret := trim(string(data)); secret != "" {
		return secret, nil
	}
	return "", fmt.Errorf("%sFile: %s is empty", key, file)
}

func trim(text string) string { return strings.TrimRight(strings.TrimPrefix(text, "\ufeff"), "\r\n") }

// Transport trusts the certificates in caFile, or the system's if that is empty.
func Transport(caFile string) (transport *http.Transport, err error) {
	transport = http.DefaultTransport.(*http.Transport).Clone()
	if caFile != "" {
		transport.TLSClientConfig = &tls.Config{}
		transport.TLSClientConfig.RootCAs, err = CA(caFile)
	}
	return transport, err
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
