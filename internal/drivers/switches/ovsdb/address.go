package ovsdb

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// Address is where a server listens.
type Address struct {
	// Network is unix, with a path as Target, or tcp or ssl, with HOST:PORT.
	Network, Target string
	files           TLS
}

// ParseAddress reads unix:PATH or tcp:HOST:PORT.
func ParseAddress(text string) (Address, error) {
	network, target, _ := strings.Cut(text, ":")
	_, port, _ := net.SplitHostPort(target)
	if network == "unix" && target != "" || network == "tcp" && port != "" {
		return Address{Network: network, Target: target}, nil
	}
	return Address{}, fmt.Errorf("%q is neither unix:PATH nor tcp:HOST:PORT", text)
}

func (a Address) String() string { return a.Network + ":" + a.Target }

// longestSocketPath is what a Unix socket's address can hold.
const longestSocketPath = 107

// Dial reaches a socket in a deep folder by way of /proc, as Open vSwitch does.
func (a Address) Dial(ctx context.Context) (net.Conn, error) {
	if a.Network == "ssl" {
		return a.files.dial(ctx, a.Target)
	}
	if a.Network == "unix" && len(a.Target) > longestSocketPath {
		dir, err := os.Open(filepath.Dir(a.Target))
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		a.Target = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(a.Target))
	}
	return new(net.Dialer).DialContext(ctx, a.Network, a.Target)
}
