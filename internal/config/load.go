package config

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	documents "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/config/textfile"
)

// DefaultKeyFile is the embedded server's nats.keyFile, beside the configuration.
const DefaultKeyFile = "metalbus.key"

var errManyDocuments = errors.New("has more than one document")

// Load reads a YAML or JSON file over the defaults, and validates it. Paths in
// the result are absolute.
func Load(path string) (*Config, error) {
	c, err := load(path)
	if err != nil {
		return nil, fmt.Errorf("configuration %s: %w", path, err)
	}
	return c, nil
}

func load(path string) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	c := Default()
	c.NATS.StoreDir = filepath.Join(dir, c.NATS.StoreDir)
	if err := Read(file, dir, c); err != nil {
		return nil, err
	}
	if c.NATS.Embedded() && !c.NATS.HasKey() && c.NATS.CredsFile == "" {
		c.NATS.KeyFile = filepath.Join(dir, DefaultKeyFile)
	}
	return c, c.ValidateFile(dir)
}

// Read is Decode for a YAML or JSON file, whose paths are relative to dir.
func Read(file io.Reader, dir string, into any) error {
	document, err := readDocument(file)
	if err != nil {
		return err
	}
	resolvePaths(document, dir)
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return Decode(data, into)
}

// readDocument returns the file's one document that is not blank, or nil.
func readDocument(file io.Reader) (document any, err error) {
	text, err := textfile.Read(file, maxFileMiB, "check that it is the right file")
	if err != nil {
		return nil, err
	}
	if err := checkSize(text); err != nil {
		return nil, err
	}
	for reader := documents.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		part, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return document, nil
		}
		if err == nil {
			part, err = yaml.YAMLToJSONStrict(part)
		}
		switch {
		case err != nil:
			return nil, err
		case string(part) == "null":
			continue
		case document != nil:
			return nil, errManyDocuments
		}
		decoder := json.NewDecoder(bytes.NewReader(part))
		decoder.UseNumber()
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
	}
}

// resolvePaths makes paths relative to dir. It knows them by their keys, so
// that it reaches into drivers' settings too.
func resolvePaths(document any, dir string) {
	switch parts := document.(type) {
	case []any:
		for _, part := range parts {
			resolvePaths(part, dir)
		}
	case map[string]any:
		for key, part := range parts {
			path, _ := part.(string)
			isPath := strings.HasSuffix(key, "File") || strings.HasSuffix(key, "Dir")
			if isPath && path != "" && !filepath.IsAbs(path) {
				parts[key] = filepath.Join(dir, path)
			}
			resolvePaths(part, dir)
		}
	}
}
