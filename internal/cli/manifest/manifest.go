// Package manifest reads resources from YAML and JSON files. Its errors name a
// place and never quote a value, since manifests hold user data and keys.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Place is where a document starts.
type Place struct {
	File string
	// Number counts a file's resources, from 1.
	Number int
	Line   int
}

func (p Place) String() string {
	if p.Line == 0 {
		return fmt.Sprintf("%s: document %d", p.File, p.Number)
	}
	return fmt.Sprintf("%s: document %d, line %d", p.File, p.Number, p.Line)
}

// Document is one resource. Only its kind and name have been checked.
type Document struct {
	Place Place
	Kind  api.Kind
	Name  string
	// Tenant and UID are empty unless the document has them.
	Tenant, UID string
	Labels      map[string]string
	// JSON has sorted keys, and every field of the document, known or not.
	JSON json.RawMessage
}

// Load reads files, folders and Stdin, in order. It gives every document or none.
func Load(paths []string, stdin io.Reader) ([]Document, error) { return load(paths, stdin, false) }

// LoadRecursively is Load that also reads subfolders.
func LoadRecursively(paths []string, stdin io.Reader) ([]Document, error) {
	return load(paths, stdin, true)
}

func load(paths []string, stdin io.Reader, recursive bool) ([]Document, error) {
	var (
		documents []Document
		problems  []error
	)
	for _, path := range paths {
		found, err := loadPath(path, stdin, recursive)
		documents, problems = append(documents, found...), append(problems, err)
	}
	if err := errors.Join(append(problems, contradictions(documents))...); err != nil {
		return nil, err
	}
	return documents, nil
}

func loadPath(path string, stdin io.Reader, recursive bool) ([]Document, error) {
	if path == Stdin {
		return Read("stdin", stdin)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return loadFile(path)
	}
	documents, err := loadFolder(path, recursive)
	if errors.Is(err, errBlank) {
		hint := " (subfolders are read only with -R)"
		if recursive {
			hint = ""
		}
		return nil, fmt.Errorf("%s: no .yaml, .yml or .json file in the folder holds a resource%s", path, hint)
	}
	return documents, err
}

func loadFile(path string) ([]Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// loadFolder follows links to files, but none to a folder, which could be a loop.
func loadFolder(path string, recursive bool) ([]Document, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var (
		documents []Document
		problems  []error
	)
	for _, entry := range entries {
		var found []Document
		switch name := entry.Name(); {
		case strings.HasPrefix(name, "."):
			continue
		case entry.IsDir() && recursive:
			found, err = loadFolder(filepath.Join(path, name), true)
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			found, err = loadFile(filepath.Join(path, name))
		default:
			continue
		}
		if !errors.Is(err, errBlank) {
			documents, problems = append(documents, found...), append(problems, err)
		}
	}
	if len(problems) == 0 {
		return nil, errBlank
	}
	return documents, errors.Join(problems...)
}

// contradictions refuses two versions of a resource, which would undo each
// other each time that they were applied.
func contradictions(documents []Document) error {
	first := map[[3]string]Document{}
	for _, d := range documents {
		key := [3]string{d.Tenant, d.Kind.Name, d.Name}
		if earlier, seen := first[key]; !seen {
			first[key] = d
		} else if !bytes.Equal(earlier.JSON, d.JSON) {
			return fmt.Errorf("%s: %s %.63q is also given, differently, in %s", d.Place, d.Kind.Token(), d.Name, earlier.Place)
		}
	}
	return nil
}
