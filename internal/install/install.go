// Package install writes the files of a new installation, and its users'
// credentials and context files.
package install

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/pkg/api"
)

// The files of an installation's folder.
const (
	ConfigFile   = "metalbus.yaml"
	ServerFile   = "nats-server.conf"
	OperatorFile = "operator.json"
)

// Options describe a new installation.
type Options struct {
	Dir string
	// URL is where NATS will listen.
	URL string
	// Embedded leaves NATS to `metalbus serve`.
	Embedded bool
}

const starter = `# Metalbus. Relative paths start at this file. See docs/configuration.md for every key.
nats:
  %s
  keyFile: %s

backend:
  driver: ironic
  settings:
    url: http://127.0.0.1:6385
    # No node is used until a filter selects it.

# With one fabric manager here, a default NetworkClass is made for it.
networkManagers: []
`

// Init writes the key, the configuration and the operator's login. It replaces
// no file.
func Init(opts Options) error {
	address, err := url.Parse(opts.URL)
	if err != nil || address.Scheme != "nats" || address.Hostname() == "" || address.Port() == "" || address.User != nil {
		return errors.New("--url: must be like nats://127.0.0.1:4222, with a port and no user")
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return err
	}
	for _, name := range []string{config.DefaultKeyFile, ConfigFile, ServerFile, OperatorFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s exists; init replaces nothing, so choose another folder", filepath.Join(dir, name))
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	keys, err := bus.CreateKeys(filepath.Join(dir, config.DefaultKeyFile))
	if err != nil {
		return err
	}
	reach := bus.LocalURL(address.Host)
	server := fmt.Sprintf("listen: %q", address.Host)
	if !opts.Embedded {
		server = fmt.Sprintf("urls: [%q]", reach)
		text, err := keys.ServerConfig(bus.ServerPlace{Listen: address.Host, StoreDir: filepath.Join(dir, "nats")})
		if err != nil {
			return err
		}
		if err := writePrivate(filepath.Join(dir, ServerFile), []byte(text)); err != nil {
			return err
		}
	}
	if err := writePrivate(filepath.Join(dir, ConfigFile), fmt.Appendf(nil, starter, server, config.DefaultKeyFile)); err != nil {
		return err
	}
	_, err = Login{URL: reach, Tenant: api.Fleet, ContextFile: filepath.Join(dir, OperatorFile)}.Write(keys)
	return err
}
