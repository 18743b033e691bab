package audit

import (
	"bytes"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/metalbus/metalbus/events"
)

// Decoding takes most of a reader's time, so these functions read the first
// members of a stored entry by their fixed order.

// Decode gives nil for a line that is no entry. A Chain reports that.
func Decode(line []byte) *events.AuditEntry {
	var e events.AuditEntry
	if jsonv2.Unmarshal(line, &e) != nil {
		return nil
	}
	return &e
}

func numberOf(line []byte) uint64 {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(`{"number":`)), []byte(","))
	number, _ := strconv.ParseUint(string(digits), 10, 64) // no entry has the number 0
	return number
}

// TypeOf gives the type of a stored entry.
func TypeOf(line []byte) string {
	value, _ := textAfter(line, `"type":"`)
	return value
}

// TenantOf says in whose part a stored entry is.
func TenantOf(line []byte) (name, uid string) {
	name, rest := textAfter(line, `"tenant":"`)
	if opening := `,"tenantUID":"`; bytes.HasPrefix(rest, []byte(opening)) {
		uid, _ = textAfter(rest, opening)
	}
	return name, uid
}

func textAfter(line []byte, opening string) (text string, rest []byte) {
	_, rest, _ = bytes.Cut(line, []byte(opening))
	value, rest, _ := bytes.Cut(rest, []byte(`"`))
	return string(value), rest
}
