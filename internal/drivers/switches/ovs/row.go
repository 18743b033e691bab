package ovs

import (
	"encoding/json"
	"fmt"
)

// row holds the columns that we read, of any table.
type row struct {
	UUID    uuid   `json:"_uuid"`
	Version uuid   `json:"_version"`
	Name    string `json:"name"`

	// Open_vSwitch
	NextConfig    int64 `json:"next_cfg"`
	CurrentConfig int64 `json:"cur_cfg"`
	// Bridge
	Ports set[uuid] `json:"ports"`
	// Port
	Interfaces  set[uuid]   `json:"interfaces"`
	Tag         set[int]    `json:"tag"`
	Trunks      set[int]    `json:"trunks"`
	Mode        set[string] `json:"vlan_mode"`
	Protected   bool        `json:"protected"`
	ExternalIDs dictionary  `json:"external_ids"`
	// Interface
	Type  string      `json:"type"`
	Error set[string] `json:"error"`
}

// uuid is "uuid" followed by the value.
type uuid [2]string

// set is written as ["set", [...]], or as its one member.
type set[T any] []T

func (s *set[T]) UnmarshalJSON(data []byte) error {
	var members []T
	if tagged(data, "set", &members) == nil {
		*s = members
		return nil
	}
	*s = make([]T, 1)
	return json.Unmarshal(data, &(*s)[0])
}

// one is the value of an optional column.
func (s set[T]) one() (value T) {
	if len(s) > 0 {
		return s[0]
	}
	return value
}

// dictionary is written as ["map", [[key, value], ...]].
type dictionary map[string]string

func (d *dictionary) UnmarshalJSON(data []byte) error {
	var pairs [][2]string
	err := tagged(data, "map", &pairs)
	*d = dictionary{}
	for _, pair := range pairs {
		(*d)[pair[0]] = pair[1]
	}
	return err
}

func (d dictionary) MarshalJSON() ([]byte, error) {
	pairs := [][2]string{}
	for key, value := range d {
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
