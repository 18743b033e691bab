package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/quorum"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	diskSubject = "the store's disk"
	dataSubject = "the stored user data"
)

func inBytes(bytes uint64) string { return humanize.IBytes(bytes) }

func disk(b *bus.Bus) (all findings) {
	d, err := b.Disk()
	all.addFailure(err, diskSubject, "check nats.storeDir")
	// A share alone would be days of room on a large disk that others use too.
	all.addIf(d.Free < min(d.Total/5, 2<<30), warning, "DiskFilling", diskSubject, inBytes(d.Free)+" of "+inBytes(d.Total)+" are free",
		"make room on it, or shorten retention: when it is full, tenants can only delete")
	return all
}

// Contents tells of a store that is full, and of resources whose stored data is gone.
func (e *Examiner) Contents(ctx context.Context, b *bus.Bus, log *eventlog.Log) []events.Finding {
	var all findings
	all.addIf(records.DiskFull(log) || b.Stuck(""), critical, "DiskFull", diskSubject, "it is full, so tenants can only read and delete",
		"make room on it; Metalbus then goes on by itself")
	info, err := quorum.Info(ctx, b.JS, secretstore.Stream)
	if all.addFailure(err, dataSubject, "check that NATS works"); err != nil {
		return all
	}
	// Nothing can be missing anew unless a message has left the stream.
	if was, now := e.dataChecked, info.State; was != nil && was.LastSeq <= now.LastSeq && was.LastSeq-was.Msgs == now.LastSeq-now.Msgs {
		return all
	}
	lost := lostData(ctx, b, log)
	if e.dataChecked = nil; len(lost) == 0 && ctx.Err() == nil {
		e.dataChecked = &info.State
	}
	return append(all, lost...)
}

func lostData(ctx context.Context, b *bus.Bus, log *eventlog.Log) (all findings) {
	var users []*eventlog.Entry // taken first, so that the data of each was stored before the listing
	for _, kind := range []api.Object{&api.Instance{}, &api.InstancePool{}, &api.Secret{}} {
		users = append(users, log.Entries(api.KindOf(kind))...)
	}
	info, err := quorum.Info(ctx, b.JS, secretstore.Stream, jetstream.WithSubjectFilter(">"))
	if all.addFailure(err, dataSubject, "check that NATS works"); err != nil {
		return all
	}
	stored := map[string]bool{}
	for subject := range info.State.Subjects {
		stored[subject[strings.LastIndex(subject, ".")+1:]] = true
	}
	for _, e := range users {
		if !e.Exists() || resource.Deleting(e.Object) || !slices.ContainsFunc(kinds.Digests(e.Object), func(digest string) bool { return !stored[digest] }) {
			continue
		}
		// An edit meanwhile may have removed what it used before.
		now, err := log.Read(ctx, e.Key)
		all.addIf(err == nil && now.Seq == e.Seq, critical, "DataLost", e.Key.Kind+" "+e.Key.Tenant+"/"+e.Key.Name,
			"the store has lost its user data, network data or secret text", "restore a backup, or have the tenant make it anew")
	}
	return all
}
