package dev

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/metalbus/metalbus/internal/config"
)

const storeDir = "store"

// OwnStore returns n as dev itself has it, if dev wrote the configuration at
// path. That file only joins dev's server, and so names no store.
func OwnStore(path string, n config.NATS) config.NATS {
	if text, err := os.ReadFile(path); err == nil && writtenByDev(text) && !n.Embedded() {
		n.Listen, n.URLs, n.StoreDir = strings.TrimPrefix(n.URLs[0], "nats://"), nil, filepath.Join(filepath.Dir(n.KeyFile), storeDir)
	}
	return n
}

func writtenByDev(configuration []byte) bool {
	return strings.Contains(string(configuration), strings.TrimSpace(configHeader))
}
