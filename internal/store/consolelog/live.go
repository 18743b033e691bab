package consolelog

import (
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// LiveSubject is where provisioning, which holds the connections, takes a Call from
// api, which holds the sessions. Output that passes here waits for no disk, and
// typing is stored nowhere. No user can reach the subject.
const LiveSubject = "metalbus.console"

// LiveWait is how long a Call waits for output.
const LiveWait = 5 * time.Second

// Call types Input if there is any, and otherwise reads from Offset.
type Call struct {
	Instance api.Owner `json:"instance"`
	Input    string    `json:"input,omitempty"`
	Offset   int64     `json:"offset,omitempty"`
	// Wait holds the answer until there is output, or Offline is no longer right.
	Wait    bool   `json:"wait,omitempty"`
	Offline string `json:"offline,omitempty"`
}

// Reply is the answer to a Call.
type Reply struct {
	events.Console
	// Refusal is why the host has no console at all.
	Refusal string `json:"refusal,omitempty"`
}
