// Package eventcheck lets tests hold events and manifests to the CloudEvents SDK
// and to the committed schemas.
package eventcheck

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"sync"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/schemas"
)

// Event checks a structured CloudEvent: a request, an outcome or a status event.
func Event(raw []byte) error {
	var parsed event.Event
	err := json.Unmarshal(raw, &parsed)
	if err == nil {
		err = parsed.Validate()
	}
	if err != nil {
		return fmt.Errorf("the CloudEvents SDK refuses the event: %w", err)
	}
	if err := Against(schemaOf(events.Event{Type: parsed.Type()}), raw); err != nil {
		return fmt.Errorf("%s: %w", parsed.Type(), err)
	}
	return nil
}

func schemaOf(e events.Event) string {
	switch {
	case e.Kind() == "request":
		return "events/outcome.json"
	case e.What() == events.DeletionRequested, e.What() == events.PatchRequested, e.What() == events.ActionRequested:
		return "events/" + string(e.What()) + ".json"
	case e.What() == events.Requested:
		return "events/" + e.Kind() + ".requested.json"
	}
	return "events/" + e.Kind() + ".status.json"
}

// Against checks JSON against the schema at path, such as kinds/instance.json.
func Against(path string, raw []byte) error {
	all, err := compiled()
	if err != nil {
		return err
	}
	if all[path] == nil {
		return fmt.Errorf("there is no schema %s", path)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		return err
	}
	return all[path].Validate(value)
}

var compiled = sync.OnceValues(func() (map[string]*jsonschema.Schema, error) {
	const base = "embed:///"
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	paths, err := fs.Glob(schemas.FS, "*/*.json")
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		var document any
		content, err := schemas.FS.ReadFile(path)
		if err == nil {
			document, err = jsonschema.UnmarshalJSON(bytes.NewReader(content))
		}
		if err == nil {
			err = compiler.AddResource(base+path, document)
		}
		if err != nil {
			return nil, fmt.Errorf("load %s: %w", path, err)
		}
	}
	all := map[string]*jsonschema.Schema{}
	for _, path := range paths {
		if all[path], err = compiler.Compile(base + path); err != nil {
			return nil, err
		}
	}
	return all, nil
})
