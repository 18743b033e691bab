// Package credential reads the secrets and certificates that drivers' settings name.
package credential

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Read gives the secret in file or, without one, in the environment variable
// env. Errors name the setting: key followed by File or Env.
func Read(key, file, env string) (string, error) {
	secret, source := os.Getenv(env), key+"Env: the variable "+env
	if file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("%sFile: %w", key, err)
		}
		secret = strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
		source = key + "File: " + file
	}
	if secret == "" {
		return "", errors.New(source + " is empty")
	}
	return secret, nil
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
