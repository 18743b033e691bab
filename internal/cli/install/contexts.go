package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// Login describes a context file and the credentials that go with it.
type Login struct {
	URL    string
	Tenant string
	// CA is the path of the certificates that verify the server, if it has TLS.
	CA string
	// Sim is the simulated rack's address, for the operator of one.
	Sim string
	// ContextFile is where to write.
	ContextFile string
	// CredsFile is beside ContextFile, and named after the tenant by default.
	CredsFile string
	// Portable names the other files relative to ContextFile, so that their
	// folder can move.
	Portable bool
}

// Credentials issues a user with all the tenant's rights, and stores it.
func (l Login) Credentials(keys *account.Keys, tenant *api.Tenant) (client.Context, error) {
	creds, err := keys.Credentials(tenant)
	if err != nil {
		return client.Context{}, err
	}
	return l.Store(creds)
}

// Store writes the .creds file. It returns the context, which Publish writes.
func (l Login) Store(creds []byte) (client.Context, error) {
	if l.CredsFile == "" {
		l.CredsFile = filepath.Join(filepath.Dir(l.ContextFile), l.Tenant+".creds")
	}
	path, err := filepath.Abs(l.CredsFile)
	if err != nil {
		return client.Context{}, err
	}
	return client.Context{URL: l.URL, Creds: path, Tenant: l.Tenant, CA: l.CA}, writePrivate(path, creds)
}

// Publish writes the context file.
func (l Login) Publish(c client.Context) error {
	for _, path := range []*string{&c.Creds, &c.CA} {
		if l.Portable && *path != "" {
			*path = filepath.Base(*path)
		}
	}
	data, err := json.MarshalIndent(struct {
		client.Context
		Sim string `json:"sim,omitempty"`
	}{c, l.Sim}, "", "  ")
	if err != nil {
		return err
	}
	return writePrivate(l.ContextFile, append(data, '\n'))
}

// writePrivate does not keep the wider mode of a file that it replaces.
func writePrivate(path string, data []byte) error {
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err == nil {
		if _, err = file.Write(data); err == nil {
			err = file.CloseAtomicallyReplace()
		}
		err = errors.Join(err, file.Cleanup())
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
