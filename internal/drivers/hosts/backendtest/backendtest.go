// Package backendtest is the suite that every backend.Driver must pass, on the
// real back end and on its stand-in.
package backendtest

import (
	"testing"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

// Bed is a back end for one test. Other tests may be using the same back end.
type Bed interface {
	// URL is the back end's HTTP API.
	URL() string
	// Driver makes a new driver that reaches the back end at url, and whose
	// filter selects just these hosts.
	Driver(t *testing.T, url string, selected ...Host) backend.Driver
	// Enrol gives a free host of the type "small", whose first ports are eth0, for
	// provisioning, and eth1.
	Enrol(t *testing.T, kind Kind) Host
}

// Limits are where a back end does less than the contract, with the operator's
// consent. A Bed that has any also has the method Limits() Limits.
type Limits struct {
	// StartsImage is for a back end that boots what it has written, and can stop
	// a deploy but not power off during one.
	StartsImage bool
	// CleansOnUndeploy is for one that cleans whenever an image comes off and at
	// no other time, and retries that by itself.
	CleansOnUndeploy bool
}

// Kind says what a test needs of a host.
type Kind int

// The values of Kind.
const (
	// Plain needs neither Break nor SetHealth, so the bed may make it quicker.
	Plain Kind = iota
	WithBMC
)

// Host plays the hardware, the operator and other users of the back end.
type Host interface {
	ID() string
	// Break gives the host a fault, until Mend.
	Break(Fault)
	// Mend ends the fault. It may fail a wipe that is under way.
	Mend()
	// SetHealth makes the BMC report OK, Warning or Critical.
	SetHealth(value string)
	SetMaintenance(on bool)
	// RivalClaim gives the host to someone else, whoever holds it.
	RivalClaim()
	// Counts gives the deploys that were started, and the wipes that ended well,
	// since Enrol.
	Counts() (deploys, wipes int)
	// Record is all that the back end stores on the host and a driver could set.
	Record() map[string]any
}

// Fault is something that goes wrong with a host.
type Fault string

// The values of Fault.
const (
	FailDeploy Fault = "deploy"
	// FailWipe is given to a host that is off.
	FailWipe  Fault = "wipe"
	FailPower Fault = "power"
	// StallDeploy leaves a deploy waiting for the host.
	StallDeploy Fault = "stall"
	LoseBMC     Fault = "lost"
)

type rule struct {
	name string
	kind Kind
	test func(*trial)
}

// Run runs the suite, with a bed for each test.
func Run(t *testing.T, newBed func(*testing.T) Bed) {
	for _, rules := range [][]rule{inventoryRules, claimRules, actionRules} {
		for _, r := range rules {
			t.Run(r.name, func(t *testing.T) {
				t.Parallel()
				r.test(newTrial(t, newBed(t), r.kind))
			})
		}
	}
	for name, life := range lives {
		t.Run("ACrashAtAnyCallRepeatsAndSkipsNothing/"+name, func(t *testing.T) {
			t.Parallel()
			crashEverywhere(t, newBed, life)
		})
	}
}
