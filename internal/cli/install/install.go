// Package install writes the files of a new installation, and its users'
// credentials and context files.
package install

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/pkg/api"
)

// The files of an installation's folder.
const (
	ConfigFile   = "metalbus.yaml"
	ServerFile   = account.ServerFile
	OperatorFile = "operator.json"
)

// Options describe a new installation.
type Options struct {
	Dir string
	// URL is where NATS will listen.
	URL string
	// Embedded leaves NATS to `metalbus serve`.
	Embedded bool
	// StoreDir is where NATS stores. The default is in Dir.
	StoreDir string
	// TLSNames are further names by which clients reach the server.
	TLSNames []string
	// Plaintext does without TLS beyond loopback.
	Plaintext bool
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

api:
  # Where the back end may fetch images and checksum files for tenants, such as
  # [https://images.example/public/]. With none, no image is allowed. ["*"] allows
  # any URL, those of the management network too.
  imagePrefixes: []
  # The HTTP API and the console. Beyond loopback they need tlsCertFile and tlsKeyFile.
  # http:
  #   listen: 127.0.0.1:9780
`

// plan is Options, checked.
type plan struct {
	Options
	listen string
	secure bool
}

func newPlan(opts Options) (plan, error) {
	address, err := url.Parse(opts.URL)
	if err != nil || address.Scheme != "nats" && address.Scheme != "tls" || address.Port() == "" || address.User != nil ||
		checkNames([]string{address.Hostname()}) != nil {
		return plan{}, errors.New("--url: must be like nats://127.0.0.1:4222, with a port and no user")
	}
	asked := address.Scheme == "tls" || len(opts.TLSNames) > 0
	if asked && opts.Plaintext {
		return plan{}, errors.New("--plaintext: cannot be combined with --tls-name or a tls:// URL")
	}
	p := plan{Options: opts, listen: address.Host, secure: asked || !config.IsLoopback(address.Hostname()) && !opts.Plaintext}
	p.TLSNames = append([]string{address.Hostname()}, opts.TLSNames...)
	if p.Dir, err = filepath.Abs(opts.Dir); err == nil && p.StoreDir != "" {
		p.StoreDir, err = filepath.Abs(opts.StoreDir)
	}
	return p, errors.Join(err, checkNames(opts.TLSNames))
}

func (p plan) path(name string) string { return filepath.Join(p.Dir, name) }

// reach is the server's URL on its own machine.
func (p plan) reach() string {
	if p.secure {
		return strings.Replace(bus.LocalURL(p.listen), "nats://", "tls://", 1)
	}
	return bus.LocalURL(p.listen)
}

// Init writes the key, the configuration, the operator's login and, for a
// server beyond loopback, certificates. It replaces no file.
func Init(opts Options) error {
	p, err := newPlan(opts)
	if err != nil {
		return err
	}
	names := []string{config.DefaultKeyFile, ConfigFile, ServerFile, OperatorFile, api.Fleet + ".creds"}
	if p.secure {
		names = append(names, CAFile, CAKeyFile, CertFile, CertKeyFile)
	}
	for _, name := range names {
		if _, err := os.Lstat(p.path(name)); err == nil {
			return fmt.Errorf("%s exists; init replaces nothing, so choose another folder", p.path(name))
		}
	}
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return err
	}
	keys, err := account.CreateKeys(p.path(config.DefaultKeyFile))
	if err != nil {
		return err
	}
	login := Login{URL: p.reach(), Tenant: api.Fleet, ContextFile: p.path(OperatorFile)}
	if p.secure {
		login.CA = p.path(CAFile)
		if err := Renew(p.Dir, p.TLSNames); err != nil {
			return err
		}
	}
	if err := errors.Join(p.writeServerConfig(keys), p.writeConfig()); err != nil {
		return err
	}
	operator, err := login.Credentials(keys, member.Fleet())
	if err != nil {
		return err
	}
	return login.Publish(operator)
}

func (p plan) writeServerConfig(keys *account.Keys) error {
	if p.Embedded {
		return nil
	}
	place := account.ServerPlace{Listen: p.listen, StoreDir: cmp.Or(p.StoreDir, p.path("nats"))}
	if p.secure {
		place.CertFile, place.KeyFile = p.path(CertFile), p.path(CertKeyFile)
	}
	text, err := keys.ServerConfig(place)
	if err != nil {
		return err
	}
	return writePrivate(p.path(ServerFile), []byte(text))
}

func (p plan) writeConfig() error {
	var lines []string
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	add(!p.Embedded, "urls: [%q]", p.reach())
	add(p.Embedded, "listen: %q", p.listen)
	add(p.Embedded && p.StoreDir != "", "storeDir: %q", p.StoreDir)
	add(p.Embedded && p.secure, "tlsCertFile: %s", CertFile)
	add(p.Embedded && p.secure, "tlsKeyFile: %s", CertKeyFile)
	add(p.secure, "caFile: %s", CAFile)
	add(p.Plaintext, "plaintext: true")
	return writePrivate(p.path(ConfigFile), fmt.Appendf(nil, starter, strings.Join(lines, "\n  "), config.DefaultKeyFile))
}
