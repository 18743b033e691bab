package account

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// ServerPlace is where a server listens and stores.
type ServerPlace struct {
	Listen string
	// StoreDir is absolute.
	StoreDir string
	// CertFile and KeyFile, if set, make the server demand TLS. They are absolute.
	CertFile, KeyFile string
}

const serverConfig = `# nats-server for Metalbus. This file holds the store's key: keep it secret.
# For a cluster, give each server a copy with its own server_name and a cluster block.
listen: %s
%s
# A file that includes this one can use it too.
STORE_KEY: "%s"
jetstream {
  store_dir: %s
  sync_interval: always
  cipher: chachapoly
  key: $STORE_KEY
}

operator: %s
system_account: %s
resolver {
  type: full
  # How soon a server that was away learns of revocations.
  interval: "2s"
  dir: %s
}
resolver_preload {
  %s: %s
  %s: %s
}
`

// ServerConfig returns a configuration file for nats-server. The embedded
// server runs with the same text.
func (k *Keys) ServerConfig(place ServerPlace) (string, error) {
	operator, operatorErr := k.operatorJWT()
	system, systemErr := k.systemJWT()
	services, servicesErr := k.servicesJWT()
	if err := errors.Join(operatorErr, systemErr, servicesErr); err != nil {
		return "", fmt.Errorf("sign the NATS accounts: %w", err)
	}
	tls := ""
	if place.CertFile != "" {
		tls = fmt.Sprintf("tls {\n  cert_file: %s\n  key_file: %s\n  timeout: 10\n}\n", quote(place.CertFile), quote(place.KeyFile))
	}
	return fmt.Sprintf(serverConfig,
		quote(place.Listen), tls, k.StoreKey(), quote(place.StoreDir),
		operator, k.system().id, quote(filepath.Join(place.StoreDir, "accounts")),
		k.system().id, system, k.services().id, services,
	), nil
}

// quote writes a string for nats-server, which lacks most of Go's escapes.
func quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
}

// ServerFile is the name under which an installation's folder has ServerConfig's text.
const ServerFile = "nats-server.conf"

// keyedLines match what a server's configuration has from the key.
var keyedLines = []*regexp.Regexp{
	regexp.MustCompile(`(?m)^STORE_KEY: .*$`), regexp.MustCompile(`(?m)^operator: .*$`),
	regexp.MustCompile(`(?m)^system_account: .*$`), regexp.MustCompile(`(?m)^resolver_preload \{[^}]*\}`),
}

// Rekey gives a configuration of any key these keys, and keeps the rest of it.
func (k *Keys) Rekey(text string) (string, error) {
	ours, err := k.ServerConfig(ServerPlace{})
	if err != nil {
		return "", err
	}
	for _, line := range keyedLines {
		if !line.MatchString(text) {
			return "", errors.New("it lacks STORE_KEY, operator, system_account or resolver_preload as `metalbus init` wrote them")
		}
		text = line.ReplaceAllLiteralString(text, line.FindString(ours))
	}
	return text, nil
}
