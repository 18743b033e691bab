package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

const (
	workers           = 4
	requestsPerSecond = 10
	// bystander is an instance that is there throughout, and must not be touched.
	bystander = "bystander"
)

var instanceKind = api.KindOf(&api.Instance{})

// load takes instances through their lives until it is told to finish.
type load struct {
	c     *cluster
	pace  *rate.Limiter
	group *errgroup.Group
	// ctx ends when a worker fails.
	ctx       context.Context
	finishing atomic.Bool

	mu       sync.Mutex
	outcomes []events.Outcome
	lives    int
	// last is when the last outcome came, and gap the longest time between two.
	last time.Time
	gap  time.Duration
}

func (c *cluster) startLoad(name string) *load {
	l := &load{c: c, pace: rate.NewLimiter(requestsPerSecond, 1), last: time.Now()}
	l.group, l.ctx = errgroup.WithContext(c.t.Context())
	for worker := range workers {
		l.group.Go(func() error {
			for n := 0; !l.finishing.Load(); n++ {
				// Each name is used twice, so that a late repeat would hit another instance.
				if err := l.live(fmt.Sprintf("%s-%d-%d", name, worker, n/2), n); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return l
}

// live creates an instance, relabels it at once, restarts it and deletes it,
// and then sends the first request again.
func (l *load) live(name string, n int) error {
	ctx, cancel := context.WithTimeout(l.ctx, site.Patience)
	defer cancel()
	id := func(step string) string { return fmt.Sprintf("%s/%d/%s", name, n, step) }
	fresh := func() *api.Instance {
		return site.Instance(name, func(spec *api.InstanceSpec) { spec.UserData, spec.AutoExternalIP = id("data"), n%2 == 1 })
	}
	relabelled, restarted := fresh(), fresh()
	relabelled.Metadata.Labels = map[string]string{"step": "relabel"}
	restarted.Spec.RestartTrigger = 1

	var first events.Outcome
	for _, step := range []struct {
		name   string
		object *api.Instance
		want   events.Result
		wait   bool
	}{
		{"create", fresh(), events.ResultCreated, false},
		{"relabel", relabelled, events.ResultUpdated, true},
		{"restart", restarted, events.ResultUpdated, true},
		{"delete", nil, events.ResultDeleting, true},
	} {
		outcome, err := l.send(ctx, name, id(step.name), step.object)
		if err == nil && outcome.Result != step.want {
			err = fmt.Errorf("the result is %q, not %q", outcome.Result, step.want)
		}
		var last api.Object
		if err == nil && step.wait {
			last, err = l.c.user.Client.Wait(ctx, client.GoalOf(outcome))
		}
		if err != nil {
			return fmt.Errorf("request %s: %w; the instance is %+v", id(step.name), err, last)
		}
		if first.UID == "" {
			first = outcome
		}
	}
	again, err := l.c.user.Client.Apply(ctx, fresh(), client.WithID(first.ID))
	if err != nil || again.UID != first.UID {
		return fmt.Errorf("the repeat of request %s got %+v: %w", first.ID, again, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lives++
	return nil
}

// send deletes if there is nothing to apply.
func (l *load) send(ctx context.Context, name, id string, i *api.Instance) (outcome events.Outcome, err error) {
	if err := l.pace.Wait(ctx); err != nil {
		return outcome, err
	}
	if i != nil {
		outcome, err = l.c.user.Client.Apply(ctx, i, client.WithID(id))
	} else {
		outcome, err = l.c.user.Client.Delete(ctx, instanceKind, name, events.DeletionRequest{}, client.WithID(id))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outcomes, l.gap, l.last = append(l.outcomes, outcome), max(l.gap, time.Since(l.last)), time.Now()
	return outcome, err
}

// progress returns once more lives have ended than were under way, so that at
// least one was lived wholly after the call.
func (l *load) progress() {
	lives := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.lives
	}
	before := lives()
	l.c.eventually("the load goes on", func() bool { return lives() > before+workers || l.ctx.Err() != nil })
	require.NoError(l.c.t, context.Cause(l.ctx))
}

// finish lets each worker end its instance's life.
func (l *load) finish() {
	l.finishing.Store(true)
	require.NoError(l.c.t, l.group.Wait())
}

// subscriber is one Watch.
type subscriber struct {
	stop func()

	mu   sync.Mutex
	seen []string
	err  error
}

func (c *cluster) subscribe(cursor string) *subscriber {
	ctx, stop := context.WithCancel(c.t.Context())
	s := &subscriber{stop: stop}
	go func() {
		for event, err := range c.user.Client.Watch(ctx, client.Filter{Cursor: cursor}) {
			s.mu.Lock()
			if s.err = err; err == nil {
				s.seen = append(s.seen, event.ID)
			}
			s.mu.Unlock()
		}
	}()
	return s
}

// state gives the ids of the events so far, and why the watch has ended.
func (s *subscriber) state() ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen), s.err
}
