package records

import (
	"time"

	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// Full says that the store is down to the room that is kept for deletions.
type Full struct {
	Since time.Time `json:"since"`
}

// Fulls are keyed by what is full.
func Fulls(log *eventlog.Log) eventlog.Records[Full] { return eventlog.NewRecords[Full](log, "full") }

// DiskFull reports whether api should take only what makes room.
func DiskFull(log *eventlog.Log) bool { return len(Fulls(log).List()) > 0 }
