// Package doctor examines the systems that an installation stands on. What it
// cannot reach is a finding too, and it changes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/backup"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/eventlog"
)

type findings []events.Finding

func (f *findings) addIf(bad bool, subject, problem, advice string) {
	if bad {
		*f = append(*f, events.Finding{Subject: subject, Problem: problem, Advice: advice})
	}
}

func failed(subject string, err error, advice string) findings {
	return findings{{Subject: subject, Problem: err.Error(), Advice: advice}}
}

// NATS checks that what was acknowledged outlasts a power cut and a lost server.
func NATS(ctx context.Context, c *config.Config) []events.Finding {
	b, err := bus.Join(ctx, c.NATS)
	if err != nil {
		return failed("NATS", err, "start it, or `metalbus serve` if it is embedded, and check the section nats of the configuration")
	}
	defer b.Close()
	var (
		all     findings
		servers []bus.Server
		size    int
	)
	all.addIf(b.Keys == nil, "NATS", "its accounts are not Metalbus's, so tenants are not isolated and its sync setting cannot be read",
		"run it with the nats-server.conf that `metalbus init` writes, and set nats.keyFile")
	if b.Keys != nil {
		if servers, size, err = b.Servers(ctx); err != nil {
			return failed("NATS", err, "check that the servers have the system account of `metalbus init`")
		}
	}
	all = append(all, judgeServers(servers, size)...)
	streams, err := backup.Streams(ctx, b.JS)
	if err == nil {
		err = eventlog.CheckStore(ctx, b.JS)
	}
	if err != nil {
		return append(all, failed("the store", err, "start `metalbus serve` and read its log, or restore a backup")...)
	}
	for _, stream := range streams {
		all = append(all, judgeStream(stream, max(c.NATS.Replicas, min(size, 3)))...)
	}
	return all
}

func judgeServers(servers []bus.Server, size int) (all findings) {
	all.addIf(len(servers) < size, "NATS", fmt.Sprintf("%d of its %d servers answer", len(servers), size),
		"start the others: writes stop when half are away")
	for _, s := range servers {
		all.addIf(!s.SyncAlways, "NATS server "+s.Name, "it acknowledges writes that are not on disk, so a power cut can lose a claim",
			"set `sync_interval: always` in its jetstream block, and restart it")
	}
	return all
}

func judgeStream(info *jetstream.StreamInfo, replicas int) (all findings) {
	c := info.Config
	subject, edit := "stream "+c.Name, "`nats stream edit "+c.Name
	all.addIf(c.Storage != jetstream.FileStorage, subject, "it is kept in memory", "make a backup, and restore it into an empty store")
	all.addIf(c.Replicas < replicas, subject, fmt.Sprintf("it has %d of %d copies", c.Replicas, replicas),
		fmt.Sprintf("set nats.replicas to %d and restart the services; for a stream that stays as it is, %s --replicas %[1]d`", replicas, edit))
	behind := info.Cluster != nil && slices.ContainsFunc(info.Cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return peer.Offline })
	all.addIf(behind, subject, "one of its copies is offline", "start that server")
	if c.Name != eventlog.Stream {
		return all
	}
	all.addIf(c.Discard != jetstream.DiscardNew, subject, "when it is full it drops current state", edit+" --discard new`")
	all.addIf(c.MaxAge != 0, subject, "it drops current state by age", edit+" --max-age 0`")
	all.addIf(c.AllowDirect, subject, "it lets stale copies answer reads", edit+" --no-allow-direct`")
	all.addIf(c.MaxBytes > 0 && float64(info.State.Bytes) > 0.8*float64(c.MaxBytes), subject,
		fmt.Sprintf("it holds %d of at most %d bytes, and refuses writes when full", info.State.Bytes, c.MaxBytes), "raise nats.maxBytes, or shorten retention")
	return all
}
