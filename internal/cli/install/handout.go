package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/metalbus/metalbus/pkg/client"
)

// Handout is the set of files that one user of a tenant is given.
type Handout struct{ login Login }

// PlanHandout makes the folder, and refuses to replace a file that is not an
// earlier context of the same tenant. It comes before anything is asked for.
func PlanHandout(l Login) (Handout, error) {
	path, err := filepath.Abs(l.ContextFile)
	if err != nil {
		return Handout{}, err
	}
	l.ContextFile, l.CredsFile = path, strings.TrimSuffix(path, ".json")+".creds"
	if old, err := client.LoadContext(path); !errors.Is(err, fs.ErrNotExist) && (err != nil || old.Tenant != l.Tenant) {
		return Handout{}, fmt.Errorf("%s exists, and is no context of tenant %s; choose another --out", path, l.Tenant)
	}
	return Handout{l}, os.MkdirAll(filepath.Dir(path), 0o700)
}

// ContextFile is the absolute path to give to --context.
func (h Handout) ContextFile() string { return h.login.ContextFile }

// Write writes the files, with a copy of the CA: the user cannot read the operator's.
func (h Handout) Write(creds []byte) (client.Context, error) {
	l := h.login
	if l.CA != "" {
		certificates, err := os.ReadFile(l.CA)
		if err != nil {
			return client.Context{}, err
		}
		l.CA = strings.TrimSuffix(l.ContextFile, ".json") + ".ca.pem"
		if err := writePrivate(l.CA, certificates); err != nil {
			return client.Context{}, err
		}
	}
	c, err := l.Store(creds)
	if err != nil {
		return c, err
	}
	return c, l.Publish(c)
}
