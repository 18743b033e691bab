package backend

import (
	"fmt"
	"strings"
)

// Weakness is how a back end falls short of a promise.
type Weakness struct {
	// Setting is the key with which the operator accepts it.
	Setting string
	Effect  string
}

// ConsentError lists what the operator has yet to accept. Its text is fit for
// the tenant.
type ConsentError struct{ Missing []Weakness }

func (e *ConsentError) Error() string {
	parts := make([]string, len(e.Missing))
	for i, w := range e.Missing {
		parts[i] = fmt.Sprintf("%s, which the operator must accept with %s", w.Effect, w.Setting)
	}
	return strings.Join(parts, "; ")
}
