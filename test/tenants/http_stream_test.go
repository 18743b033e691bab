package tenants

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestAStreamCutAndResumedAHundredTimesMissesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const cuts, writers, path = 100, 3, "/v1/tenants/demo/events"
	s := site.Start(t, dev.Options{Hosts: 2})
	demo := callerOf(t, s.Tenant)
	start := decode[events.Page](t, demo.must(http.StatusOK, "GET "+secrets, "").body).Cursor

	// Each cut lets a few more writes go, so that they race with it to the end
	// on a machine of any speed.
	turns := make(chan int, cuts*writers)
	load, ctx := errgroup.WithContext(s.Ctx())
	for writer := range writers {
		load.Go(func() error { return rewrite(ctx, s.Client, fmt.Sprint("s", writer), turns) })
	}
	s.Apply(site.Instance("a"), site.Instance("b"))

	var seen []string
	cursor, written, random := start, 0, rand.New(rand.NewPCG(1, 2))
	for cut := range cuts {
		for i := range writers {
			turns <- cut*writers + i
		}
		// Like a browser, it keeps the first URL.
		stream := demo.follow(path+"?cursor="+start, "Last-Event-ID: "+cursor)
		for enough := (cut+1)*writers - random.IntN(writers); written < enough; {
			event := stream.next()
			seen, cursor = append(seen, event.ID), event.Cursor
			if event.Kind() == "secret" && (event.What() == events.Created || event.What() == events.Updated) {
				written++
			}
		}
		require.NoError(t, stream.Close())
	}
	close(turns)
	require.NoError(t, load.Wait())

	var want []string
	for event, err := range s.Client.Replay(s.Ctx(), client.Filter{Cursor: start}) {
		require.NoError(t, err)
		want = append(want, event.ID)
	}
	require.Greater(t, len(want), cuts*writers)
	for rest := demo.follow(path, "Last-Event-ID: "+cursor); len(seen) < len(want); {
		seen = append(seen, rest.next().ID)
	}
	assert.Equal(t, want, seen)
}

func rewrite(ctx context.Context, c *client.Client, name string, turns <-chan int) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case turn, more := <-turns:
			if !more {
				return nil
			}
			if _, err := c.Apply(ctx, secret(name, "k", fmt.Sprint(turn))); err != nil {
				return err
			}
		}
	}
}

func TestAStreamThatCannotGoOnHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	const path = "/v1/tenants/demo/events?kind=secret"
	s := site.Start(t, dev.Options{Hosts: 1})
	demo := callerOf(t, s.Tenant)
	for _, gone := range []eventlog.Cursor{{Log: "restored", Time: time.Now()}, {Log: s.Daemon.Log.ID(), Time: time.Unix(1, 0)}} {
		got := demo.must(http.StatusGone, "GET "+path, "", "Last-Event-ID: "+gone.String())
		assert.Equal(t, events.CodeCursorExpired, decode[events.Problem](t, got.body).Code)
	}

	// This reader takes nothing of some 5 MB, which is more than its sockets hold.
	stalled, err := net.Dial("tcp", strings.TrimPrefix(demo.url, "http://"))
	require.NoError(t, err)
	defer stalled.Close()
	require.NoError(t, stalled.(*net.TCPConn).SetReadBuffer(4<<10))
	_, err = fmt.Fprintf(stalled, "GET %s HTTP/1.1\r\nHost: metalbus\r\nAuthorization: Bearer %s\r\n\r\n", path, demo.token)
	require.NoError(t, err)
	other := demo.follow(path + "&name=last")
	large := secret("large", "k", "v")
	for i := range 80 {
		large.Metadata.Annotations = map[string]string{"padding": fmt.Sprint(i, strings.Repeat("x", 60<<10))}
		s.Apply(large)
	}
	s.Apply(site.Named("last", &api.Secret{Spec: large.Spec}))
	assert.Equal(t, events.Created, other.next().What())
}
