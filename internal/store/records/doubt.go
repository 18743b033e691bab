package records

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// Doubt is a reason to think that the log is not the whole truth. While there
// is one, nothing is erased, expired, powered or rewired. Only the operator ends it.
type Doubt struct {
	Problem string    `json:"problem"`
	Since   time.Time `json:"since"`
}

// The reasons of the doubts that a look at the store raises.
const (
	ReasonDamaged  = "StoreDamaged"
	ReasonWentBack = "StoreWentBack"
)

// Doubts are keyed by the reason of their finding.
func Doubts(log *eventlog.Log) eventlog.Records[Doubt] {
	return eventlog.NewRecords[Doubt](log, "doubt")
}

// DoubtAdvice is what the operator should do about any Doubt.
const DoubtAdvice = "nothing is erased, expired, powered or rewired meanwhile. If there is a newer copy of the store, stop Metalbus and put it back. " +
	"Otherwise repeat what may be lost, which is revocations, deletionProtection, later expiries and changes to security groups, and then accept the store as it is"

// InDoubt reports whether the view has an open Doubt.
func InDoubt(log *eventlog.Log) bool { return len(Doubts(log).List()) > 0 }

// AwaitNoDoubt gives false if ctx ends first.
func AwaitNoDoubt(ctx context.Context, log *eventlog.Log) bool {
	return await(ctx, Doubts(log), func() bool { return !InDoubt(log) })
}

// EndDoubts is the operator's choice to go on with the log as it is. With the
// last doubt it has provisioning review the hosts, as after a restore.
func EndDoubts(ctx context.Context, log *eventlog.Log, reasons []string) error {
	if err := log.Sync(ctx); err != nil {
		return err
	}
	if slices.Contains(reasons, ReasonRestored) {
		if err := acceptRevival(ctx, log); err != nil {
			return err
		}
	}
	open := Doubts(log).List()
	reasons = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(reasons))), func(reason string) bool { return open[reason] == nil })
	if len(reasons) > 0 && len(reasons) == len(open) {
		err := Restores(log).Update(ctx, RestoreKey, func(*Restore) (*Restore, error) {
			return &Restore{AsOf: open[reasons[0]].Since, ChosenAt: time.Now().UTC()}, nil
		})
		if err != nil {
			return err
		}
	}
	for _, reason := range reasons {
		if err := Doubts(log).Update(ctx, reason, func(*Doubt) (*Doubt, error) { return nil, nil }); err != nil {
			return err
		}
	}
	return nil
}

// RaiseDoubt adds the problem to an open doubt of the same reason, if there is one.
func RaiseDoubt(ctx context.Context, log *eventlog.Log, reason, problem string) error {
	const longest = 4 << 10
	// A replica that wakes from a pause would take its successor's work for a loss.
	if err := lease.Check(ctx); err != nil {
		return err
	}
	return Doubts(log).Update(ctx, reason, func(open *Doubt) (*Doubt, error) {
		if open == nil {
			return &Doubt{Problem: problem, Since: resource.Now()}, nil
		}
		if !strings.Contains(open.Problem, problem) && len(open.Problem) < longest {
			open.Problem += ". Then: " + problem
		}
		return open, nil
	})
}
