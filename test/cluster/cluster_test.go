package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

const tenant = "acme"

// cluster is an installation on three servers, with the rack in the test's process.
type cluster struct {
	t *testing.T
	site.Installation
	config   *config.Config
	rack     *sim.Rack
	servers  []*server
	replicas []*replica // in pairs
	pastLogs string
	js       jetstream.JetStream
	as       client.Context
	user     *site.User
}

func start(t *testing.T) *cluster {
	c := &cluster{t: t}
	c.Dir = t.TempDir()
	c.ConfigFile = filepath.Join(c.Dir, "metalbus.yaml")
	var err error
	c.rack, err = sim.Start(t.Context(), sim.Options{Hosts: 4 * workers, Instant: true, Logger: site.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.rack.Close()) })

	site.NATSServer(t) // so that no build comes between picking ports and using them
	site.Binary(t)
	var urls []string
	c.servers, urls = planServers(t)
	site.Run(t, "init", "--dir", c.Dir, "--url", urls[0])
	c.config, err = config.Load(c.ConfigFile)
	require.NoError(t, err)
	c.config.NATS.StoreDir = "" // each replica has a folder of its own
	c.config.NATS.URLs, c.config.NATS.Replicas, c.config.HTTP.Listen = urls, len(c.servers), "127.0.0.1:0"
	dev.LiftLimits(c.config)
	c.config.Backend, c.config.NetworkManagers = c.rack.Backend, []config.NetworkManager{c.rack.Manager}
	c.config.Provisioning.PollInterval = api.Duration(200 * time.Millisecond)
	c.saveConfig()
	keys, err := account.KeysOf(c.config.NATS)
	require.NoError(t, err)
	configure(t, c.servers, keys)
	c.startServers()
	c.awaitElection()

	for _, services := range groups {
		c.replicas = append(c.replicas, c.newReplica(services), c.newReplica(services))
	}
	c.startReplicas()
	b, err := bus.Open(t.Context(), c.config.NATS, zap.NewNop())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	c.js = b.JS

	operator, as := c.Admit(t, tenant)
	operator.Reach(operator.Apply(site.Named("default", &api.ExternalIPPool{Spec: api.ExternalIPPoolSpec{CIDRs: []string{c.rack.ExternalCIDR}}})))
	c.as, c.user = as, site.Login(t, as)
	outcome, err := c.user.Client.Apply(c.user.Ctx(), site.Instance(bystander), client.WithID(bystander))
	require.NoError(t, err)
	c.user.Reach(outcome)
	return c
}

func (c *cluster) saveConfig() {
	text, err := json.Marshal(c.config)
	require.NoError(c.t, err)
	require.NoError(c.t, os.WriteFile(c.ConfigFile, text, 0o600))
}

func (c *cluster) startServers() {
	for _, s := range c.servers {
		s.start(c.t)
	}
}

// awaitElection saves time: a call that comes before it is never answered, and waits out its timeout.
func (c *cluster) awaitElection() {
	elected := regexp.MustCompile(`new (JetStream cluster )?metadata leader`)
	c.eventually("every server knows the leader", func() bool {
		return !slices.ContainsFunc(c.servers, func(s *server) bool { return !elected.MatchString(s.Output()) })
	})
}

func (c *cluster) startReplicas() {
	for _, r := range c.replicas {
		c.serve(r)
	}
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	require.Eventually(c.t, holds, site.Patience, 100*time.Millisecond, what)
}

// log describes the event log once its leader does so and holds is satisfied.
func (c *cluster) log(what string, holds func(*jetstream.StreamInfo) bool) (info *jetstream.StreamInfo) {
	c.t.Helper()
	c.eventually(what, func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
		defer cancel()
		stream, err := c.js.Stream(ctx, eventlog.Stream)
		if err != nil {
			return false
		}
		info = stream.CachedInfo()
		return info.Cluster != nil && info.Cluster.Leader != "" && holds(info)
	})
	return info
}

// whole waits until every server has the log.
func (c *cluster) whole() *jetstream.StreamInfo {
	return c.log("the log has three copies", func(info *jetstream.StreamInfo) bool {
		peers := info.Cluster.Replicas
		return len(peers) == 2 && !slices.ContainsFunc(peers, func(peer *jetstream.PeerInfo) bool { return !peer.Current })
	})
}

// leader returns the server that leads the log.
func (c *cluster) leader() *server {
	name := c.whole().Cluster.Leader
	return c.servers[slices.IndexFunc(c.servers, func(s *server) bool { return s.name == name })]
}

// awaitViews returns once every replica, standbys too, follows the log, and
// each service has one holder. A view that is silent has a lag that grows.
func (c *cluster) awaitViews() {
	c.eventually("every view is live, and every service has one holder", func() bool {
		held := 0.0
		for _, r := range c.replicas {
			if r.Status("/readyz") != http.StatusOK || r.Metric("view_lag_seconds") > 5 {
				return false
			}
			held += r.Metric("lease_held")
		}
		return int(held) == len(daemon.Services())
	})
}
