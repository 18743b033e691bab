package install

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/pkg/client"
)

// Login describes a context file and the credentials that go with it.
type Login struct {
	URL    string
	Tenant string
	// Sim is the simulated rack's address, for the operator of one.
	Sim string
	// ContextFile is where to write. The credentials go beside it, named after the tenant.
	ContextFile string
}

// Credentials issues a user and writes its .creds file. It returns the context,
// which Publish writes.
func (l Login) Credentials(keys *bus.Keys) (client.Context, error) {
	creds, err := keys.Credentials(l.Tenant)
	if err != nil {
		return client.Context{}, err
	}
	path, err := filepath.Abs(filepath.Join(filepath.Dir(l.ContextFile), l.Tenant+".creds"))
	if err != nil {
		return client.Context{}, err
	}
	return client.Context{URL: l.URL, Creds: path, Tenant: l.Tenant}, writePrivate(path, creds)
}

// Publish writes the context file.
func (l Login) Publish(c client.Context) error {
	data, err := json.MarshalIndent(struct {
		client.Context
		Sim string `json:"sim,omitempty"`
	}{c, l.Sim}, "", "  ")
	if err != nil {
		return err
	}
	return writePrivate(l.ContextFile, append(data, '\n'))
}

// Write writes the credentials and the context file.
func (l Login) Write(keys *bus.Keys) (client.Context, error) {
	c, err := l.Credentials(keys)
	if err != nil {
		return c, err
	}
	return c, l.Publish(c)
}

func writePrivate(path string, data []byte) error {
	if err := renameio.WriteFile(path, data, 0o600); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
