package jobs_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awx"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

// bed is a tracker on the AWX stand-in, which has the templates create and delete.
type bed struct {
	testing.TB
	*jobs.Tracker
	awx    *awxtest.Server
	bus    *logtest.Bus
	config config.Jobs
	ctx    context.Context

	mu       sync.Mutex
	reported []api.Job
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	b := &bed{TB: t, awx: awxtest.Start(t, "/api/controller/v2/"), bus: logtest.New(t)}
	b.config = b.awx.Config()
	b.awx.Add(awxtest.Usable("create", awxtest.Confirm))
	b.awx.Add(awxtest.Usable("delete", awxtest.Confirm))
	ctx, cancel := context.WithTimeout(t.Context(), logtest.Patience)
	t.Cleanup(cancel)
	b.ctx = jobs.For(ctx, jobs.Caller{Report: func(_ context.Context, job api.Job) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.reported = append(b.reported, job)
		return nil
	}})
	b.restart(eventlog.Options{})
	return b
}

// restart makes a tracker that knows only what the log does.
func (b *bed) restart(opts eventlog.Options) {
	runner, err := awx.New(b.awx.Settings, zap.NewNop())
	require.NoError(b, err)
	b.Tracker, err = jobs.New(jobs.Options{Runner: runner, Config: b.config, Log: b.bus.Open(b, opts), CheckLease: func() error { return nil }})
	require.NoError(b, err)
}

var (
	thing   = jobs.KeyOf("thing")
	removal = jobs.Job{Key: thing, Template: "delete", Intent: jobs.Remove, Confirms: true}
)

func create(inputs any) jobs.Job {
	return jobs.Job{Key: thing, Template: "create", Inputs: inputs, Confirms: true}
}

func (b *bed) play(template string, play awxtest.Play) {
	b.awx.Edit(template, func(t *awxtest.Template) { t.Play = play })
}

func ending(outcome awxtest.Outcome) awxtest.Play {
	return func(context.Context, awxtest.Variables) awxtest.Outcome { return outcome }
}

// hold keeps a template's jobs running until release is called or they are canceled.
func (b *bed) hold(template string) (release func()) {
	released := make(chan struct{})
	b.play(template, func(ctx context.Context, v awxtest.Variables) awxtest.Outcome {
		select {
		case <-released:
		case <-ctx.Done():
		}
		return awxtest.Confirm(ctx, v)
	})
	return func() { close(released) }
}

// stillWaits takes a job as far as it goes, which must not be its end.
func (b *bed) stillWaits(job jobs.Job) {
	b.Helper()
	done, err := b.Advance(b.ctx, job)
	require.NoError(b, err)
	require.False(b, done)
}

func (b *bed) fails(job jobs.Job, reason jobs.Reason) *jobs.Failure {
	b.Helper()
	var failure *jobs.Failure
	require.ErrorAs(b, b.Run(b.ctx, job), &failure)
	require.Equal(b, reason, failure.Reason, failure)
	return failure
}

// succeeds calls as a service would, through any back-off.
func (b *bed) succeeds(job jobs.Job) {
	b.Helper()
	err := b.Run(b.ctx, job)
	for failure := (*jobs.Failure)(nil); errors.As(err, &failure); {
		err = b.Run(b.ctx, job)
	}
	require.NoError(b, err)
}

// onLaunch lets a proxy answer each launch, after AWX has or has not seen it.
func (b *bed) onLaunch(code int, passOn bool) {
	b.awx.Proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/launch/") {
			next.ServeHTTP(w, r)
			return
		}
		if passOn {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		http.Error(w, "<html>proxy</html>", code)
	})
}
