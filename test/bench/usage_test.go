//go:build bench

package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/services/accounting"
	"github.com/metalbus/metalbus/test/site"
)

const (
	month = 30 * 24 * time.Hour
	// Each host passes to a new instance once in instanceLife. Each such pass is a write
	// of its own, but long before the month that is asked for, hostsAWrite share one.
	instanceLife = month
	hostsAWrite  = 50
)

// BenchmarkUsage asks for a month's usage with each instance's line, through the client.
func BenchmarkUsage(b *testing.B) {
	alone, behindAYear := timeUsage(b, "month", month), timeUsage(b, "year", 13*month)
	ratio("s", behindAYear.Seconds(), alone.Seconds()).reportAs(b, "against-only-that-month")
}

func timeUsage(b *testing.B, name string, age time.Duration) time.Duration {
	opts := dev.Options{Dir: b.TempDir(), Hosts: 1, Instant: true, Without: []string{service.Accounting}}
	d, err := dev.Start(context.Background(), opts)
	require.NoError(b, err)
	defer d.Close()
	end := time.Now().Add(-time.Hour).Truncate(time.Hour)
	writeTrail(b, d, end.Add(-age), end)
	operator, err := client.Connect(d.Operator)
	require.NoError(b, err)
	defer operator.Close()

	var usage events.Usage
	ask := func() time.Duration {
		ctx, cancel := context.WithTimeout(b.Context(), site.Patience)
		defer cancel()
		start := time.Now()
		usage, err = operator.Usage(ctx, events.UsagePeriod{From: end.Add(-month), To: end})
		require.NoError(b, err)
		return time.Since(start)
	}
	took := medianOf(3, ask)
	hours := 0.0
	for _, total := range usage.Totals {
		hours += total.Hours
	}
	require.InDelta(b, float64(*fleetSize)*month.Hours(), hours, 0.001, "each host was in use all month")
	stream, err := d.Daemon.Bus.JS.Stream(b.Context(), audit.Stream)
	require.NoError(b, err)
	head, err := d.Daemon.Audit.Head(b.Context())
	require.NoError(b, err)
	figures{
		"s": took.Seconds(), "lines": float64(len(usage.Lines)), "entries": float64(head.Number), "trail-MiB": float64(stream.CachedInfo().State.Bytes >> 20),
	}.reportAs(b, name)
	return took
}

// writeTrail enters what a fleet that is always full would have, with the service's own checkpoints.
func writeTrail(b *testing.B, d *dev.Dev, start, end time.Time) {
	ctx, now := b.Context(), start
	// The site's own notes go in first. The trail then follows the clock that went back.
	require.NoError(b, d.Daemon.Audit.Append(ctx, nil))
	trail, err := audit.Open(ctx, audit.Options{Log: d.Daemon.Log, JS: d.Daemon.Bus.JS, Logger: zap.NewNop(), Now: func() time.Time { return now }})
	require.NoError(b, err)
	books, err := accounting.OpenBooks(ctx, trail, time.Duration(d.Config.Accounting.Retention), func(string) {})
	require.NoError(b, err)
	instances := make([]events.AuditEntry, *fleetSize)
	pass := func(first, count int) {
		var entries []events.AuditEntry
		for i := range count {
			n := (first + i) % len(instances)
			if instances[n].UID != "" {
				entries = append(entries, endOfLife(instances[n], now)...)
			}
			tenant, uid := fmt.Sprint("tenant-", n%200), uuid.NewString()
			instances[n] = events.AuditEntry{
				Tenant: tenant, TenantUID: uuid.NewSHA1(uuid.Nil, []byte(tenant)).String(), Kind: "instance", Name: "web-" + uid[:8], UID: uid,
				Host: fmt.Sprint("host-", n), Service: service.Provisioning,
			}
			entries = append(entries, startOfLife(instances[n])...)
		}
		require.NoError(b, trail.Append(ctx, func(*audit.Head) ([]events.AuditEntry, error) { return entries, nil }))
	}
	for first := 0; first < len(instances); first += hostsAWrite {
		pass(first, min(hostsAWrite, len(instances)-first))
	}
	for n, count := 0, hostsAWrite; now.Before(end); n += count {
		if n%hostsAWrite == 0 {
			require.NoError(b, books.Follow(ctx))
			require.NoError(b, books.CheckpointIfDue(ctx))
		}
		if end.Sub(now) < month+month/3 {
			count = 1
		}
		pass(n, count)
		now = now.Add(instanceLife / time.Duration(len(instances)) * time.Duration(count))
	}
}

func startOfLife(i events.AuditEntry) []events.AuditEntry {
	created, claimed, started := i, i, i
	created.Type, created.AuthID, created.AuthType, created.Request = "instance.created", i.Tenant+"/deployer", events.AuthUser, uuid.NewString()
	created.Changes = []events.Change{
		{Field: "spec.hostType", To: "small"}, {Field: "spec.image.url", To: site.Image.URL}, {Field: "spec.image.checksum", To: site.Image.Checksum},
		{Field: "spec.networkAttachments[0].subnet", To: "default"}, {Field: "metadata.labels.app", To: "web"}, {Field: "metadata.labels.team", To: "red"},
	}
	claimed.Type = events.AuditHostClaimed
	started.Type, started.Meter = events.AuditUsageStarted, &events.Meter{HostType: "small", Count: 1, Labels: map[string]string{"app": "web", "team": "red"}}
	return []events.AuditEntry{created, claimed, started}
}

func endOfLife(i events.AuditEntry, now time.Time) []events.AuditEntry {
	deleting, stopped, wiped, released, deleted := i, i, i, i, i
	deleting.Type, deleting.AuthID, deleting.AuthType, deleting.Request = "instance.deleting", i.Tenant+"/deployer", events.AuthUser, uuid.NewString()
	stopped.Type, stopped.Meter = events.AuditUsageStopped, &events.Meter{HostType: "small", Count: 1}
	wiped.Type, wiped.Wipe = events.AuditHostWiped, &api.Wipe{
		Owner: api.Owner{Tenant: i.Tenant, Name: i.Name, UID: i.UID}, FinishedAt: now, Erasure: api.Erasure{Steps: []string{"deploy.erase_devices"}, Disks: []string{"/dev/sda", "/dev/sdb"}},
	}
	released.Type, deleted.Type = events.AuditHostReleased, "instance.deleted"
	return []events.AuditEntry{deleting, stopped, wiped, released, deleted}
}
