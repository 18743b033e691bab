// Package doctor examines the systems that an installation stands on. What it
// cannot reach is a finding too, and it changes nothing.
package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/store/eventlog"
)

const (
	critical = events.SeverityCritical
	warning  = events.SeverityWarning
	// mostOfAReason keeps one cause from making a finding for each tenant's streams.
	mostOfAReason = 5
)

// listEvery spaces the listings of all streams, of which each tenant has three.
const listEvery = time.Minute

// Examiner remembers what is costly to find out, since each scrape and each open
// console asks for findings. It is for one goroutine at a time.
type Examiner struct {
	// listed is when all streams were last found in order.
	listed time.Time
	// dataChecked is the secret store's state when it last had all that resources name.
	dataChecked *jetstream.StreamState
}

type findings []events.Finding

func (f *findings) addIf(bad bool, severity events.Severity, reason, subject, problem, advice string) {
	if bad {
		*f = append(*f, events.Finding{Subject: subject, Reason: reason, Severity: severity, Problem: problem, Advice: advice})
	}
}

func (f *findings) addFailure(err error, subject, advice string) {
	if err != nil {
		f.addIf(true, warning, "CannotTell", subject, err.Error(), advice)
	}
}

// NATS is Store for a command, when no service answers.
func NATS(ctx context.Context, c *config.Config) []events.Finding {
	var all findings
	b, err := bus.Join(ctx, c.NATS)
	if err != nil {
		all.addIf(true, critical, "NATSUnreachable", "NATS", err.Error(), "start it, or `metalbus serve` if it is embedded, and check the section nats of the configuration")
		return append(all, certificates(c, nil)...)
	}
	defer b.Close()
	all.addFailure(eventlog.CheckStore(ctx, b.JS), "the store", "start `metalbus serve` and read its log, or restore a backup")
	return append((&Examiner{}).Store(ctx, b, c), all...)
}

// Store checks that what was acknowledged outlasts a power cut and a lost
// server, and that there is room for more. It writes nothing.
func (e *Examiner) Store(ctx context.Context, b *bus.Bus, c *config.Config) []events.Finding {
	all, size := slices.Concat(disk(b), certificates(c, b.Conn)), 0
	all.addIf(b.Keys == nil, warning, "NoAccounts", "NATS", "its accounts are not Metalbus's, so tenants are not isolated and its sync setting cannot be read",
		"run it with the nats-server.conf that `metalbus init` writes, and set nats.keyFile")
	if b.Keys != nil {
		var (
			servers    []bus.Server
			complaints map[string]string
			err        error
		)
		if servers, size, err = b.Servers(ctx); err == nil {
			complaints, err = b.Complaints(ctx, len(servers))
			all = slices.Concat(all, judgeServers(servers, size), judgeComplaints(complaints))
		}
		all.addFailure(err, "NATS", "check that the servers have the system account of `metalbus init`")
	}
	return append(all, e.streams(ctx, b.JS, max(c.NATS.Replicas, min(size, 3)))...)
}

// streams looks at the log each time. It lists the others while they have a fault, and else now and then.
func (e *Examiner) streams(ctx context.Context, js jetstream.JetStream, replicas int) (all findings) {
	var only []jetstream.StreamListOpt
	if time.Since(e.listed) < listEvery {
		only = append(only, jetstream.WithStreamListSubject("metalbus.events.>"))
	}
	list, counts := js.ListStreams(ctx, only...), map[string]int{}
	for stream := range list.Info() {
		name := stream.Config.Name
		for _, f := range judgeStream(stream, replicas) {
			if name == eventlog.Stream {
				all = append(all, f)
			} else if strings.HasPrefix(name, "METALBUS_") && counts[f.Reason] < mostOfAReason {
				all, counts[f.Reason] = append(all, f), counts[f.Reason]+1
			}
		}
	}
	if only == nil && len(counts) == 0 && list.Err() == nil {
		e.listed = time.Now()
	}
	all.addFailure(list.Err(), "the streams", "check that NATS works, and has a leader if it is a cluster")
	return all
}

func judgeServers(servers []bus.Server, size int) (all findings) {
	all.addIf(len(servers) < size, warning, "ServerAway", "NATS", fmt.Sprintf("%d of its %d servers answer", len(servers), size),
		"start the others: writes stop when half are away")
	for _, s := range servers {
		all.addIf(!s.SyncAlways, critical, "NotDurable", "NATS server "+s.Name, "it acknowledges writes that are not on disk, so a power cut can lose a claim",
			"set `sync_interval: always` in its jetstream block, and restart it")
		all.addIf(s.Used > s.Limit/4*3, warning, "DiskFilling", "NATS server "+s.Name, fmt.Sprintf("it holds %s of at most %s", inBytes(s.Used), inBytes(s.Limit)),
			"give it a larger disk or max_file_store and restart it, or shorten retention: from 90% tenants can only delete")
	}
	return all
}

// judgeComplaints leaves out what passes by itself, such as a copy that is catching up.
func judgeComplaints(complaints map[string]string) (all findings) {
	for _, name := range slices.Sorted(maps.Keys(complaints)) {
		text := complaints[name]
		all.addIf(strings.Contains(text, "write error") || strings.Contains(text, "could not be recovered"), critical, "StreamBroken", "NATS server "+name, text,
			"make room on its disk, or mend the disk; an outside server must then be restarted")
	}
	return all
}

func judgeStream(info *jetstream.StreamInfo, replicas int) (all findings) {
	c := info.Config
	subject, edit := "stream "+c.Name, "`nats stream edit "+c.Name
	all.addIf(c.Storage != jetstream.FileStorage, critical, "NotDurable", subject, "it is kept in memory", "make a backup, and restore it into an empty store")
	all.addIf(c.Replicas < replicas, warning, "TooFewCopies", subject, fmt.Sprintf("it has %d of %d copies", c.Replicas, replicas),
		fmt.Sprintf("set nats.replicas to %d and restart the services; for a stream that stays as it is, %s --replicas %[1]d`", replicas, edit))
	behind := info.Cluster != nil && slices.ContainsFunc(info.Cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return peer.Offline })
	all.addIf(behind, warning, "CopyOffline", subject, "one of its copies is offline", "start that server")
	if c.Name != eventlog.Stream {
		return all
	}
	all.addIf(c.Discard != jetstream.DiscardNew, critical, "LogDropsState", subject, "when it is full it drops current state", edit+" --discard new`")
	all.addIf(c.MaxAge != 0, critical, "LogDropsState", subject, "it drops current state by age", edit+" --max-age 0`")
	all.addIf(c.AllowDirect, critical, "StaleReads", subject, "it lets stale copies answer reads", edit+" --no-allow-direct`")
	all.addIf(c.MaxBytes > 0 && float64(info.State.Bytes) > 0.8*float64(c.MaxBytes), warning, "LogFilling", subject,
		fmt.Sprintf("it holds %d of at most %d bytes, and refuses writes when full", info.State.Bytes, c.MaxBytes), "raise nats.maxBytes, or shorten retention")
	return all
}
