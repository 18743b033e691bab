package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

type object = map[string]any

// as gives the zero value for a member that is absent.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

func (f facts) addSchemas(files fs.FS) error {
	return fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".json" {
			return err
		}
		var root object
		text, err := fs.ReadFile(files, name)
		if err == nil {
			err = json.Unmarshal(text, &root)
		}
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		case root["asyncapi"] != nil:
			f.addAsyncAPI(root)
		case root["openapi"] != nil:
			f.addOpenAPI(root)
		default:
			f.addSchema(name+" $", root)
			for definition, schema := range as[object](root["$defs"]) {
				f.addSchema(name+" "+definition, schema)
			}
		}
		return nil
	})
}

// notShape has the keywords that are prose, or that addSchema treats apart.
var notShape = []string{
	"$schema", "$id", "$defs", "$comment", "title", "description", "examples", "deprecated",
	"properties", "required", "enum", "items", "additionalProperties", "allOf", "anyOf", "oneOf",
}

// addSchema puts all other keywords in one fact, so that any change of a type,
// a format or a bound is a break. A reference is not followed: what it names is
// a place of its own.
func (f facts) addSchema(place string, node any) {
	schema, ok := node.(object)
	if !ok {
		f.add(place, "is %v", node)
		return
	}
	var shape []string
	for _, keyword := range slices.Sorted(maps.Keys(schema)) {
		if !slices.Contains(notShape, keyword) {
			shape = append(shape, fmt.Sprintf("%s=%v", keyword, schema[keyword]))
		}
	}
	if schema["enum"] != nil {
		shape = append(shape, "enum")
	}
	for suffix, keyword := range map[string]string{"[]": "items", ".*": "additionalProperties"} {
		if child, isSchema := schema[keyword].(object); isSchema {
			f.addSchema(place+suffix, child)
		}
	}
	if schema["additionalProperties"] == false {
		shape = append(shape, "closed")
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for i, choice := range as[[]any](schema[keyword]) {
			if f.addSchema(fmt.Sprintf("%s(%s %d)", place, keyword, i), choice); i == 0 || keyword == "allOf" {
				shape = append(shape, keyword)
			}
		}
	}
	f.add(place, "is %s", cmp.Or(strings.Join(shape, " "), "anything"))
	for _, value := range as[[]any](schema["enum"]) {
		f.add(place, "may be %v", value)
	}
	for _, name := range as[[]any](schema["required"]) {
		f.add(place, demand+"%v", name)
	}
	for name, child := range as[object](schema["properties"]) {
		f.addSchema(place+"."+name, child)
	}
}

// resolve follows a reference within the document, if node is one.
func resolve(root object, node any) object {
	pointer, local := strings.CutPrefix(as[string](as[object](node)["$ref"]), "#/")
	if !local {
		return as[object](node)
	}
	for key := range strings.SplitSeq(pointer, "/") {
		root = as[object](root[key])
	}
	return root
}

// addAsyncAPI covers the subjects. The event types are in their payloads' schemas.
func (f facts) addAsyncAPI(root object) {
	for id, node := range as[object](root["channels"]) {
		channel := as[object](node)
		place := "nats " + cmp.Or(as[string](channel["address"]), id)
		for _, message := range as[object](channel["messages"]) {
			message := resolve(root, message)
			f.add(place, "carries %v as %v", as[object](message["payload"])["$ref"], message["contentType"])
		}
		for name, parameter := range as[object](channel["parameters"]) {
			for _, value := range as[[]any](resolve(root, parameter)["enum"]) {
				f.add(place, "takes %s=%v", name, value)
			}
		}
	}
}

func (f facts) addOpenAPI(root object) {
	for name, schema := range as[object](as[object](root["components"])["schemas"]) {
		f.addSchema("http "+name, schema)
	}
	for route, item := range as[object](root["paths"]) {
		shared := as[[]any](as[object](item)["parameters"])
		for method, node := range as[object](item) {
			if operation, ok := node.(object); ok {
				f.addOperation("http "+strings.ToUpper(method)+" "+route, root, operation, shared)
			}
		}
	}
}

func (f facts) addOperation(place string, root, operation object, shared []any) {
	f.add(place, "is %v", operation["operationId"])
	security, own := operation["security"]
	if !own {
		security = root["security"]
	}
	if len(as[[]any](security)) > 0 {
		f.add(place, demand+"authorization")
	}
	for _, node := range slices.Concat(shared, as[[]any](operation["parameters"])) {
		parameter := resolve(root, node)
		name := fmt.Sprint(parameter["in"], " ", parameter["name"])
		if f.addSchema(place+" "+name, parameter["schema"]); parameter["required"] == true {
			f.add(place, demand+"%s", name)
		}
	}
	bodies := object{"body": operation["requestBody"]}
	if resolve(root, operation["requestBody"])["required"] == true {
		f.add(place, demand+"a body")
	}
	for code, response := range as[object](operation["responses"]) {
		if bodies[code] = response; resolve(root, response)["content"] == nil {
			f.add(place, "answers %s", code)
		}
	}
	for name, body := range bodies {
		for mediaType, content := range as[object](resolve(root, body)["content"]) {
			f.addSchema(place+" "+name+" "+mediaType, as[object](content)["schema"])
		}
	}
}
