package config

import (
	"errors"
	"net"
	"strconv"
)

// HTTP configures the probes and metrics.
type HTTP struct {
	// Listen is off when empty. Port 0 is any free port.
	Listen string `json:"listen,omitempty"`
	// Public allows an address beyond loopback, where anyone can read the metrics.
	Public bool `json:"public,omitempty"`
}

func (h HTTP) validate() error {
	exposed, err := exposes("http.listen", h.Listen)
	return errors.Join(err, check(h.Public || !exposed,
		"http.listen: probes and metrics have no authentication; listen on loopback, or set http.public"))
}

// exposes reports whether a listener, which may be off, is beyond loopback.
func exposes(field, listen string) (bool, error) {
	if listen == "" {
		return false, nil
	}
	host, port, _ := net.SplitHostPort(listen) // an error leaves no port
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return false, errors.New(field + ": must be an address and a port, such as 127.0.0.1:9090")
	}
	return !IsLoopback(host), nil
}
