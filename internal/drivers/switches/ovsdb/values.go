package ovsdb

import (
	"encoding/json"
	"fmt"
)

// UUID refers to a row. It is "uuid" followed by the value.
type UUID [2]string

// Named refers to the row that an Insert of the same transaction adds.
func Named(name string) UUID { return UUID{"named-uuid", name} }

// Set is a column with any number of values, or an optional one.
type Set[T any] []T

// UnmarshalJSON reads ["set", [...]], or a set's one member.
func (s *Set[T]) UnmarshalJSON(data []byte) error {
	var members []T
	if tagged(data, "set", &members) == nil {
		*s = members
		return nil
	}
	*s = make([]T, 1)
	return json.Unmarshal(data, &(*s)[0])
}

// MarshalJSON implements json.Marshaler.
func (s Set[T]) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{"set", append([]T{}, s...)})
}

// One is the value of an optional column, or zero.
func (s Set[T]) One() (value T) {
	if len(s) > 0 {
		return s[0]
	}
	return value
}

// Map is a column of strings by strings.
type Map map[string]string

// UnmarshalJSON reads ["map", [[key, value], ...]].
func (m *Map) UnmarshalJSON(data []byte) error {
	var pairs [][2]string
	err := tagged(data, "map", &pairs)
	*m = Map{}
	for _, pair := range pairs {
		(*m)[pair[0]] = pair[1]
	}
	return err
}

// MarshalJSON implements json.Marshaler.
func (m Map) MarshalJSON() ([]byte, error) {
	pairs := [][2]string{}
	for key, value := range m {
		pairs = append(pairs, [2]string{key, value})
	}
	return json.Marshal([]any{"map", pairs})
}

func tagged(data []byte, tag string, content any) error {
	var found string
	if err := json.Unmarshal(data, &[]any{&found, content}); err != nil {
		return err
	}
	if found != tag {
		return fmt.Errorf("OVSDB sent a %q in place of a %s", found, tag)
	}
	return nil
}
