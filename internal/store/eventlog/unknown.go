package eventlog

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
)

// keepUnknown adds to next the fields of stored that are missing from known,
// its round trip through this release's types. So during an upgrade an older
// service does not drop what a newer one wrote.
func keepUnknown(stored, known, next []byte) ([]byte, error) {
	if bytes.Equal(stored, known) {
		return next, nil
	}
	var trees [3]any
	for i, data := range [][]byte{stored, known, next} {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&trees[i]); err != nil {
			return nil, err
		}
	}
	carry(trees[0], trees[1], trees[2])
	return json.Marshal(trees[2])
}

func carry(stored, known, next any) {
	switch next := next.(type) {
	case map[string]any:
		stored, _ := stored.(map[string]any)
		known, _ := known.(map[string]any)
		for name, value := range stored {
			if _, ok := known[name]; ok {
				carry(value, known[name], next[name])
			} else if _, set := next[name]; !set {
				next[name] = value
			}
		}
	case []any:
		stored, _ := stored.([]any)
		known, _ := known.([]any)
		if len(stored) != len(known) {
			return
		}
		for i, item := range next {
			// An item that is unchanged may have moved; a changed one is known
			// only by its place.
			was := slices.IndexFunc(known, func(k any) bool { return reflect.DeepEqual(k, item) })
			if was < 0 && len(known) == len(next) {
				was = i
			}
			if was >= 0 {
				carry(stored[was], known[was], item)
			}
		}
	}
}
