package eventlog

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Cursor is a place in the log. With no Name it is just after sequence Seq.
// An event cannot know its own sequence before it is stored, so its cursor
// names its resource and, in Seq, the event before it on that subject.
type Cursor struct {
	Log                string
	Time               time.Time
	Seq                uint64
	Tenant, Kind, Name string
}

// String encodes the cursor for users, to whom it is opaque.
func (c Cursor) String() string {
	text := fmt.Sprintf("%s %d %d %s/%s/%s", c.Log, c.Time.UnixMicro(), c.Seq, c.Tenant, c.Kind, c.Name)
	return base64.RawURLEncoding.EncodeToString([]byte(text))
}

// ParseCursor undoes String. The names in it are the user's text, unchecked.
func ParseCursor(encoded string) (Cursor, error) {
	var (
		c      Cursor
		micros int64
		key    string
	)
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		_, err = fmt.Sscanf(string(text), "%s %d %d %s", &c.Log, &micros, &c.Seq, &key)
	}
	parts := strings.Split(key, "/")
	if err != nil || len(parts) != 3 {
		return Cursor{}, errors.New("not a cursor that Metalbus gave out")
	}
	c.Time, c.Tenant, c.Kind, c.Name = time.UnixMicro(micros).UTC(), parts[0], parts[1], parts[2]
	return c, nil
}
