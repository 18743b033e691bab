package query

import (
	"time"

	"github.com/metalbus/metalbus/events"
)

// Timeout bounds a query, its wait for a turn included.
const Timeout = 30 * time.Second

// ErrTooMany is the answer to a query that gets no turn.
var ErrTooMany = events.FieldError{Code: events.CodeUnavailable, Message: "too many of the tenant's queries are waiting: ask again later"}
