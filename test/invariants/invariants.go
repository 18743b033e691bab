// Package invariants holds an installation to the rules that no scenario may
// break, against the rack's own record as well as the event log.
package invariants

import (
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

// Evidence is what an installation has done, and where it stands. Events and
// Claims are read first and Later last, so it may be taken at any moment.
type Evidence struct {
	// Events is the whole log, oldest first, as stored.
	Events [][]byte
	// Claims are the log's records of addresses and segments, oldest first.
	Claims []Record
	// Journal is what the rack says was done to it.
	Journal []*hardware.Action
	// Hosts and Fabric are what the back end and the network now hold.
	Hosts  []backend.Host
	Fabric []fabric.Stamped
	// Manager names the network manager that Fabric is the whole record of, if any.
	Manager string
	// SecretUsers are the uids that have data in the secret store.
	SecretUsers []string
	// Later are the events that were written while the rest was read.
	Later [][]byte
	// Accounts may be nil. They count only if Later is empty.
	Accounts *Accounts

	// Remediation has the limits that are no policy's. Zero is none.
	Remediation config.Remediation
	// UnprovenWipes is the operator's consent to less than a proven erase.
	UnprovenWipes bool
	// Idle says that every service runs and has nothing left to do. Then no
	// resource may be in the middle of a step, and Later must be empty.
	Idle bool
}

// Record is a message of the log that is no event. Without data it is a removal.
type Record struct {
	Subject string
	Data    []byte
}

// Violation is one breach of an invariant, by its number in docs/architecture.md.
type Violation struct {
	Invariant int
	What      string
}

func (v Violation) Error() string { return fmt.Sprintf("invariant %d: %s", v.Invariant, v.What) }

// Violations returns all that the evidence shows. For a given set of health
// policies it takes time linear in the evidence.
func Violations(e Evidence) []Violation {
	var v violations
	log := replay(e, &v)
	rack := replayJournal(e.Journal, log, &v)
	if e.Idle {
		rack.checkStrays(&v)
	}
	checkClaims(e, log, &v)
	checkRemains(e, log, rack, &v)
	checkLosses(e, log, rack, &v)
	checkGoals(e, log, rack, &v)
	checkAccounts(e, log, &v)
	checkCapacity(e, log, &v)
	return v
}

const mostShown = 10

// Check returns the first violations.
func Check(e Evidence) (err error) {
	found := Violations(e)
	for _, violation := range found[:min(len(found), mostShown)] {
		err = errors.Join(err, violation)
	}
	return err
}

type violations []Violation

func (v *violations) add(invariant int, format string, args ...any) {
	*v = append(*v, Violation{invariant, fmt.Sprintf(format, args...)})
}
