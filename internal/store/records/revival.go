package records

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/internal/store/eventlog"
)

// ReasonRestored is that of the finding that a restore may have revived revoked access.
const ReasonRestored = "Restored"

// revivals are apart from the Restore, which a later restore replaces.
func revivals(log *eventlog.Log) eventlog.Records[Doubt] {
	return eventlog.NewRecords[Doubt](log, "revival")
}

// Revival gives nil unless a restore may have undone revocations, and the operator
// has not accepted that. It is accepted as a Doubt is, but stops nothing.
func Revival(log *eventlog.Log) *Doubt {
	if last := Restores(log).Get(RestoreKey); last != nil && last.FromBackup && !last.Reviewed {
		return &Doubt{Since: last.ChosenAt, Problem: "it was restored from a backup of " + last.AsOf.Format(time.RFC3339) +
			", so credentials and tokens that were revoked since then work again"}
	}
	return revivals(log).Get(RestoreKey)
}

// KeepRevival makes the Revival outlast the review of the hosts.
func KeepRevival(ctx context.Context, log *eventlog.Log) error {
	open := Revival(log)
	return revivals(log).Update(ctx, RestoreKey, func(*Doubt) (*Doubt, error) { return open, nil })
}

func acceptRevival(ctx context.Context, log *eventlog.Log) error {
	err := Restores(log).Update(ctx, RestoreKey, func(last *Restore) (*Restore, error) {
		if last != nil {
			last.FromBackup = false
		}
		return last, nil
	})
	if err != nil {
		return err
	}
	return revivals(log).Update(ctx, RestoreKey, func(*Doubt) (*Doubt, error) { return nil, nil })
}
