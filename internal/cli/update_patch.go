package cli

import (
	"bytes"
	"encoding/json"
	"reflect"
)

type jsonObject = map[string]any

// decodeObject keeps numbers as they are written. It gives nil for what is no object.
func decodeObject(data []byte) (o jsonObject) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&o) != nil {
		return nil
	}
	return o
}

// child gives a field that is an object, which it adds if need be.
func child(o jsonObject, field string) jsonObject {
	inner, isObject := o[field].(jsonObject)
	if !isObject {
		inner = jsonObject{}
		o[field] = inner
	}
	return inner
}

// patchBetween gives the merge patch from was to is, with was's uid and generation as
// preconditions. It names only the labels, annotations and fields of the spec that
// differ, so what others set meanwhile stays.
func patchBetween(was, is jsonObject) jsonObject {
	for _, part := range []string{"metadata", "spec"} {
		if is[part] == nil {
			is[part] = jsonObject{}
		}
	}
	patch := changedFields(was, is)
	delete(patch, "status")
	if spec, isObject := is["spec"].(jsonObject); isObject && patch["spec"] != nil {
		patch["spec"] = specPatch(child(was, "spec"), spec)
	}
	meta, isObject := is["metadata"].(jsonObject)
	if !isObject {
		return patch // for the server to refuse
	}
	oldMeta := child(was, "metadata")
	changes := changedFields(oldMeta, meta)
	for _, name := range []string{"labels", "annotations"} {
		if pairs, isObject := meta[name].(jsonObject); isObject || meta[name] == nil {
			changes[name] = changedFields(child(oldMeta, name), pairs)
		}
	}
	for _, precondition := range []string{"uid", "generation"} {
		if changes[precondition] == nil {
			changes[precondition] = oldMeta[precondition]
		}
	}
	patch["metadata"] = changes
	return patch
}

// specPatch turns off a flag that was removed, since the server keeps one that is null.
func specPatch(was, is jsonObject) jsonObject {
	patch := changedFields(was, is)
	for field, value := range patch {
		if patch[field] = withRemovals(was[field], value); value == nil && was[field] == true {
			patch[field] = false
		}
		if member, isObject := value.(jsonObject); isObject && field == "instance" { // a pool's
			patch[field] = specPatch(child(was, field), member)
		}
	}
	return patch
}

// changedFields gives the fields of is that differ, and nil for those that it lacks.
func changedFields(was, is jsonObject) jsonObject {
	changed := jsonObject{}
	for field := range was {
		if is[field] == nil {
			changed[field] = nil
		}
	}
	for field, value := range is {
		if old, had := was[field]; !had || !reflect.DeepEqual(old, value) {
			changed[field] = value
		}
	}
	return changed
}

// withRemovals gives the patch that replaces was by is. It has all of is, since the
// server takes some objects, such as an image, only whole.
func withRemovals(was, is any) any {
	old, _ := was.(jsonObject)
	next, isObject := is.(jsonObject)
	if !isObject {
		return is
	}
	patch := jsonObject{}
	for field := range old {
		patch[field] = nil
	}
	for field, value := range next {
		patch[field] = withRemovals(old[field], value)
	}
	return patch
}
