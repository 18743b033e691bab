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
	if h.Listen == "" {
		return nil
	}
	host, port, _ := net.SplitHostPort(h.Listen) // an error leaves no port
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("http.listen: must be an address and a port, such as 127.0.0.1:9090")
	}
	return check(h.Public || IsLoopback(host),
		"http.listen: probes and metrics have no authentication; listen on loopback, or set http.public")
}
