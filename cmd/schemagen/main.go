// Command schemagen writes the folder schemas, in which it runs, from the types
// in pkg/api and events.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if err := write(); err != nil {
		fmt.Fprintln(os.Stderr, "schemagen:", err)
		os.Exit(1)
	}
}

func write() error {
	files, err := generate()
	if err != nil {
		return err
	}
	for path, content := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate gives each file's content, by its path.
func generate() (map[string][]byte, error) {
	r, err := newReflector()
	if err != nil {
		return nil, fmt.Errorf("read the types' source (run `go generate ./schemas`): %w", err)
	}
	openAPI, err := r.openAPI()
	if err != nil {
		return nil, fmt.Errorf("encode the OpenAPI document: %w", err)
	}
	documents := map[string]any{"asyncapi.json": asyncAPI(), "openapi.json": openAPI}
	for path, schema := range r.schemas() {
		documents[path] = schema
	}
	files := map[string][]byte{}
	for path, document := range documents {
		var content bytes.Buffer
		encoder := json.NewEncoder(&content)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(document); err != nil {
			return nil, fmt.Errorf("encode %s: %w", path, err)
		}
		files[path] = content.Bytes()
	}
	return files, nil
}
