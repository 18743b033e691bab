package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// NATS configures the connection and the streams.
type NATS struct {
	// URLs are those of an outside server or cluster. With none, the server is embedded.
	URLs []string `json:"urls,omitempty"`
	// KeyFile holds the secret from which all accounts are derived.
	KeyFile string `json:"keyFile,omitempty"`
	// KeyEnv names an environment variable that holds it instead.
	KeyEnv string `json:"keyEnv,omitempty"`
	// CredsFile logs in to an outside server whose accounts Metalbus does not manage.
	CredsFile string `json:"credsFile,omitempty"`
	// Username does so with a password, from a file or the environment.
	Username     string `json:"username,omitempty"`
	PasswordFile string `json:"passwordFile,omitempty"`
	PasswordEnv  string `json:"passwordEnv,omitempty"`
	// CAFile verifies the server's certificate.
	CAFile string `json:"caFile,omitempty"`
	// TLSCertFile and TLSKeyFile make the embedded server demand TLS.
	TLSCertFile string `json:"tlsCertFile,omitempty"`
	TLSKeyFile  string `json:"tlsKeyFile,omitempty"`
	// Plaintext allows traffic without TLS beyond loopback.
	Plaintext bool `json:"plaintext,omitempty"`
	// Listen and StoreDir are the embedded server's. Port 0 is any free port.
	Listen   string `json:"listen,omitempty"`
	StoreDir string `json:"storeDir,omitempty"`
	// MarkFile is where a process notes how far the store has come. The default is Mark's.
	MarkFile string `json:"markFile,omitempty"`
	// InstalledFile is a copy of a MarkFile, which is read if this process has none yet.
	InstalledFile string `json:"installedFile,omitempty"`
	// Replicas is the number of copies of each stream.
	Replicas int `json:"replicas,omitempty"`
	// MaxBytes bounds the event log. Zero is no limit.
	MaxBytes int64 `json:"maxBytes,omitempty"`
	// LeaseTTL is how long a standby waits for a silent replica of a service.
	LeaseTTL api.Duration `json:"leaseTTL,omitempty"`
}

// Embedded reports whether the process runs the server itself.
func (n NATS) Embedded() bool { return len(n.URLs) == 0 }

// MarkFileName is the name of the mark in $STATE_DIRECTORY.
const MarkFileName = "store.mark"

// Mark returns MarkFile or its default, which is beside StoreDir. A process
// with an outside server prefers the folder that systemd gives it to write in.
func (n NATS) Mark() string {
	state, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
	switch {
	case n.MarkFile != "":
		return n.MarkFile
	case !n.Embedded() && state != "":
		return filepath.Join(state, MarkFileName)
	case !filepath.IsAbs(n.StoreDir): // a configuration that was not read from a file has no folder
		return ""
	}
	return filepath.Clean(n.StoreDir) + ".mark"
}

// Lease returns LeaseTTL or its default, which in a cluster outlasts an election.
func (n NATS) Lease() time.Duration {
	switch {
	case n.LeaseTTL > 0:
		return time.Duration(n.LeaseTTL)
	case n.Replicas > 1:
		return 15 * time.Second
	}
	return 5 * time.Second
}

func (n NATS) validate() error {
	problems := []error{
		check(n.Replicas >= 1 && n.Replicas <= 5, "nats.replicas: must be from 1 to 5"),
		check(!n.Embedded() || n.MarkFile == "" || !strings.HasPrefix(filepath.Clean(n.MarkFile), filepath.Clean(n.StoreDir)+"/"), "nats.markFile: must be outside nats.storeDir, or it would go back with the store"),
		check(n.MaxBytes >= 0, "nats.maxBytes: must not be negative"),
		check(n.LeaseTTL == 0 || time.Duration(n.LeaseTTL) >= time.Second, "nats.leaseTTL: must be at least 1s"),
		check(n.KeyFile == "" || n.KeyEnv == "", "nats.keyEnv: cannot be combined with nats.keyFile"),
		check(!n.HasKey() || n.CredsFile == "", "nats.credsFile: cannot be combined with nats.keyFile, which gives the credentials"),
		check(n.Username == "" || !n.HasKey() && n.CredsFile == "" && !n.Embedded(), "nats.username: is for an outside server, without nats.keyFile and nats.credsFile"),
		check(n.Username == "" || (n.PasswordFile == "") != (n.PasswordEnv == ""), "nats.username: needs exactly one of nats.passwordFile and nats.passwordEnv"),
		check(n.Username != "" || n.PasswordFile+n.PasswordEnv == "", "nats.username: is needed with a password"),
		check(n.Embedded() || n.TLSCertFile+n.TLSKeyFile == "", "nats.tlsCertFile: is for the embedded server; an outside one has its own configuration"),
	}
	if n.Embedded() {
		_, port, _ := net.SplitHostPort(n.Listen) // an error leaves no port
		_, err := strconv.ParseUint(port, 10, 16)
		problems = append(problems,
			check(err == nil, "nats.listen: must be an address and a port, such as 127.0.0.1:4222"),
			check(n.StoreDir != "", "nats.storeDir: is required by the embedded server"),
			check(n.Replicas <= 1, "nats.replicas: the embedded server keeps one copy; name a cluster in nats.urls"),
			check(n.CredsFile == "", "nats.credsFile: is for an outside server; name it in nats.urls"),
			check(n.CAFile == "" || n.TLSCertFile != "", "nats.caFile: needs an outside server in nats.urls, or nats.tlsCertFile"))
		if err == nil {
			problems = append(problems, n.CheckListener())
		}
	}
	for i, text := range n.URLs {
		if err := n.validateURL(text); err != nil {
			problems = append(problems, fmt.Errorf("nats.urls[%d]: %w", i, err))
		}
	}
	return errors.Join(problems...)
}

// validateURL never repeats the URL, which may hold a password.
func (n NATS) validateURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
		return errors.New("must be a URL such as nats://127.0.0.1:4222 or tls://nats.example:4222")
	}
	if u.User != nil {
		return errors.New("must hold no credentials; use nats.username with nats.passwordFile or nats.passwordEnv")
	}
	return check(IsLoopback(u.Hostname()) || n.HasKey() || n.CredsFile != "" || n.Username != "",
		"a server without accounts must be on loopback; set nats.keyFile, which `metalbus init` makes")
}
