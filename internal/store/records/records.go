// Package records defines the records that one service writes for another.
package records

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// await returns once holds is true of the family in the view, or gives false if ctx ends first.
func await[T any](ctx context.Context, family eventlog.Records[T], holds func() bool) bool {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	family.Watch(waiting, func(string, *T, *T) {
		if holds() {
			stop()
		}
	})
	if !holds() {
		<-waiting.Done()
	}
	return ctx.Err() == nil
}

// Leases are written by networking for ip-discovery, under LeaseKey.
func Leases(log *eventlog.Log) eventlog.Records[fabric.Lease] {
	return eventlog.NewRecords[fabric.Lease](log, "lease")
}

// LeaseKey is the key of a port's lease.
func LeaseKey(mac string) string { return strings.ReplaceAll(mac, ":", "-") }

// AttachmentLeaseKey is LeaseKey for an attachment, of which several may be on one port.
func AttachmentLeaseKey(a api.AttachmentStatus) string {
	if a.VLAN == 0 {
		return LeaseKey(a.MAC)
	}
	return LeaseKey(a.MAC) + "-vlan" + strconv.Itoa(a.VLAN)
}

// Sweep is the last health sweep whose every change is in the log.
type Sweep struct {
	// From is a log position that was reached before the sweep asked the back
	// end anything. So the sweep is later than every event up to there.
	From      uint64    `json:"from"`
	StartedAt time.Time `json:"startedAt"`
}

// SweepKey is the key of the one Sweep.
const SweepKey = "last"

// Sweeps are written by health-watcher for remediation.
func Sweeps(log *eventlog.Log) eventlog.Records[Sweep] {
	return eventlog.NewRecords[Sweep](log, "sweep")
}
