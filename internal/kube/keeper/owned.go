package keeper

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	fieldManager = "metalbus-reconciler"
	// appliedAnnotation is a digest of what was last applied.
	appliedAnnotation = "metalbus.io/applied"
)

// inPlace reports whether live was last given exactly want, and nobody has
// changed any of it since. The API server takes a field from its manager when
// another changes or removes it. So no values are compared, and it does not
// matter what the server defaults or how it spells a quantity.
func inPlace(want, live *unstructured.Unstructured) bool {
	fields := ownedFields(live)
	if len(fields) == 0 || live.GetAnnotations()[appliedAnnotation] != want.GetAnnotations()[appliedAnnotation] {
		return false
	}
	// An object's identity has no manager.
	managed := want.DeepCopy().Object
	delete(managed, "apiVersion")
	delete(managed, "kind")
	unstructured.RemoveNestedField(managed, "metadata", "name")
	return covers(fields, managed)
}

// ownedFields returns our fields in the format FieldsV1, or nil.
func ownedFields(live *unstructured.Unstructured) (fields map[string]any) {
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil {
			text, _ := entry.FieldsV1.MarshalJSON() // it came from JSON
			_ = json.Unmarshal(text, &fields)
		}
	}
	return fields
}

// covers reports whether a set of fields has every part of a value. An empty
// set stands for a value that is owned whole.
func covers(fields map[string]any, value any) bool {
	if len(fields) == 0 {
		return true
	}
	switch parts := value.(type) {
	case map[string]any:
		for name, part := range parts {
			if inner, ok := fields["f:"+name].(map[string]any); !ok || !covers(inner, part) {
				return false
			}
		}
	case []any:
		for _, part := range parts {
			if inner, ok := entryOf(fields, part); !ok || !covers(inner, part) {
				return false
			}
		}
	}
	return true
}

// entryOf finds a list's item, which a set names like k:{"name":"api"}.
func entryOf(fields map[string]any, item any) (map[string]any, bool) {
	values, _ := item.(map[string]any)
	for name, inner := range fields {
		var key map[string]any
		text, matches := strings.CutPrefix(name, "k:")
		matches = matches && json.Unmarshal([]byte(text), &key) == nil
		for field, value := range key {
			// One side has a port as a float, and the other as an integer.
			matches = matches && fmt.Sprint(values[field]) == fmt.Sprint(value)
		}
		if entry, ok := inner.(map[string]any); matches && ok {
			return entry, true
		}
	}
	return nil, false
}
