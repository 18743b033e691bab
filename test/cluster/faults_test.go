package cluster

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// killLeader starts the server again only once the other two have done without it.
func killLeader(c *cluster, l *load) {
	leader := c.leader()
	leader.Kill()
	l.progress()
	leader.start(c.t)
}

func killAll(c *cluster, _ *load) {
	for _, s := range c.servers {
		s.Signal(syscall.SIGKILL)
	}
	for _, s := range c.servers {
		s.Kill()
	}
	c.startServers()
}

// isolate cuts a server off from its peers, but not from its clients.
func (c *cluster) isolate(s *server) (heal func()) {
	for _, l := range s.links {
		l.cut.Lock()
	}
	heal = sync.OnceFunc(func() {
		for _, l := range s.links {
			l.cut.Unlock()
		}
	})
	c.t.Cleanup(heal)
	return heal
}

// briefPartition ends as soon as the others have a new leader. The old one
// still thinks that it leads, and what was held back arrives late.
func briefPartition(c *cluster, _ *load) {
	old := c.leader()
	heal := c.isolate(old)
	elected := regexp.MustCompile(`new stream leader for '\S+ > METALBUS_EVENTS'`)
	elections := func() (n int) {
		for _, s := range c.servers {
			if s != old {
				n += len(elected.FindAllString(s.Output(), -1))
			}
		}
		return n
	}
	before := elections()
	c.eventually("the others elect a leader", func() bool { return elections() > before })
	heal()
}

// longPartition lasts until all have left the old leader and work has gone on
// without it, and what was held back is lost.
func longPartition(c *cluster, l *load) {
	conn, leader := c.user.Client.Conn(), c.leader()
	c.eventually("the tenant's client is on the leader", func() bool {
		there := conn.ConnectedServerName() == leader.name
		return there || conn.IsConnected() && conn.ForceReconnect() != nil
	})
	old := c.leader()
	heal := c.isolate(old)
	l.progress()
	c.awaitViews()
	for _, link := range old.links {
		link.drop()
	}
	heal()
}

// pause stops the holder of a service until the standby has done its work for a while.
func pause(name string) func(*cluster, *load) {
	return func(c *cluster, l *load) {
		active, standby := c.holder(name)
		losses := func() int { return strings.Count(active.Output(), "the lease is lost; standing by") }
		lost := losses() + int(active.Metric("lease_held"))
		if name == service.Provisioning {
			c.stopBetweenLookAndAct(active)
		} else {
			active.Signal(syscall.SIGSTOP)
		}
		c.eventually("the standby takes over", func() bool { return standby.Holds(name) })
		l.progress()

		active.changed.Store(new(""))
		active.Signal(syscall.SIGCONT)
		c.eventually("the old holder stands by", func() bool { return losses() >= lost })
		assert.Empty(c.t, *active.changed.Load(), "%s changed the rack on waking", name)
	}
}

// stopBetweenLookAndAct stops a replica while a node's state is on its way to
// it, so that it wakes with a decision to make on old facts.
func (c *cluster) stopBetweenLookAndAct(r *replica) {
	stopped, node := make(chan struct{}), regexp.MustCompile(`^/v1/nodes/[0-9a-f-]{36}$`)
	r.beforeAnswer.Store(new(func(request *http.Request) {
		if request.Method == http.MethodGet && node.MatchString(request.URL.Path) && r.beforeAnswer.Swap(nil) != nil {
			r.Signal(syscall.SIGSTOP)
			close(stopped)
		}
	}))
	select {
	case <-stopped:
	case <-c.user.Ctx().Done():
		require.FailNow(c.t, "provisioning reads no node")
	}
}

// fillLog bounds the log a little above what it holds, and makes room as the
// docs say once it is full.
func fillLog(c *cluster, _ *load) {
	const refusal = "maximum bytes exceeded"
	limit := func(bytes int64) {
		c.config.NATS.MaxBytes = bytes
		_, standby := c.holder(service.API)
		c.stop(standby)
		c.serve(standby)
	}
	refusals := c.logged(refusal)
	limit(int64(c.whole().State.Bytes) + 512<<10)
	c.eventually("the services say that the log is full", func() bool { return c.logged(refusal) > refusals })

	// A request is still acknowledged, and waits.
	const waiting = `{"specversion":"1.0","id":"%","source":"test","type":"io.metalbus.secret.requested","data":{"spec":{"data":{"a":"b"}}}}`
	name := strings.ToLower(c.whole().State.LastTime.Format("Jan2-150405"))
	ack, err := c.user.Client.Conn().RequestWithContext(c.user.Ctx(), "metalbus.requests."+tenant+".secret."+name, []byte(strings.Replace(waiting, "%", name, 1)))
	require.NoError(c.t, err)
	require.NotContains(c.t, string(ack.Data), "error")
	assert.Contains(c.t, c.doctor(), "raise nats.maxBytes")
	assert.True(c.t, site.In[*api.Instance](api.PhaseReady)(site.Get[*api.Instance](c.user, bystander)), "queries are answered")

	limit(1 << 30)
	c.log("the log has room", func(info *jetstream.StreamInfo) bool { return info.Config.MaxBytes == 1<<30 })
	site.Await(c.user, name, site.In[*api.Secret](api.PhaseReady))
}
