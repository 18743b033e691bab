package config

import (
	"net"
	"strconv"
)

// HTTP configures the probes and metrics.
type HTTP struct {
	// Listen is off when empty. Port 0 is any free port.
	Listen string `json:"listen,omitempty"`
}

func (h HTTP) validate() error {
	return check(h.Listen == "" || isListenAddress(h.Listen), "http.listen: must be an address and a port, such as 127.0.0.1:9090 or :9090")
}

func isListenAddress(address string) bool {
	_, port, _ := net.SplitHostPort(address) // an error leaves no port
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}
