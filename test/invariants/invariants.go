// Package invariants holds an installation to the rules that no scenario may
// break, against the rack's own record as well as the event log.
package invariants

import (
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/fabric"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

// Evidence is what an installation has done, and where it stands at rest.
type Evidence struct {
	// Events is the whole log, oldest first, as stored.
	Events [][]byte
	// Journal is what the rack says was done to it.
	Journal []*hardware.Action
	// Hosts and Fabric are what the back end and the network now hold.
	Hosts  []backend.Host
	Fabric []fabric.Stamped
	// SecretUsers are the uids that have data in the vault.
	SecretUsers []string
}

const mostShown = 10

// Check returns the first violations.
func Check(e Evidence) error {
	var v violations
	history := replay(e.Events, &v)
	checkJournal(e.Journal, &v)
	history.checkAtRest(e, &v)
	return errors.Join(v[:min(len(v), mostShown)]...)
}

type violations []error

func (v *violations) add(invariant int, format string, args ...any) {
	*v = append(*v, fmt.Errorf("invariant %d: %s", invariant, fmt.Sprintf(format, args...)))
}
