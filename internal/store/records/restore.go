package records

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// Restore is written by a restore or at the end of a Doubt, and completed by provisioning.
type Restore struct {
	// AsOf is when the backup was made. The equipment may have moved on since.
	AsOf time.Time `json:"asOf"`
	// ChosenAt is when the operator chose this state of the log. What was known
	// of the store before then no longer counts as lost.
	ChosenAt time.Time `json:"chosenAt,omitzero"`
	// Reviewed is true once each host that disagrees with its record is disputed.
	Reviewed bool `json:"reviewed,omitempty"`
	// FromBackup is true after `metalbus restore`, until the operator accepts what that may have undone.
	FromBackup bool `json:"fromBackup,omitempty"`
}

// The family and key of the one Restore.
const (
	RestoreFamily = "restore"
	RestoreKey    = "last"
)

// Restores holds the last restore, if there was one.
func Restores(log *eventlog.Log) eventlog.Records[Restore] {
	return eventlog.NewRecords[Restore](log, RestoreFamily)
}

// AwaitReview returns once the log's records may be acted on. It gives false
// if ctx ends first.
func AwaitReview(ctx context.Context, log *eventlog.Log) bool {
	return await(ctx, Restores(log), func() bool {
		last := Restores(log).Get(RestoreKey)
		return last == nil || last.Reviewed
	})
}

// TallyFamily has the records of the package tally.
const TallyFamily = "tally"

// DescribesStore is true for the subjects of records about one store, such as
// positions in its log, which mean nothing in a restored one.
func DescribesStore(subject string) bool {
	return slices.ContainsFunc([]string{"sweep", "full", TallyFamily}, func(family string) bool {
		return strings.HasPrefix(subject, "metalbus.internal."+family+".")
	})
}
