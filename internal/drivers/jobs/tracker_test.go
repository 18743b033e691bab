package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestOnlyAChangeOfInputsLaunches(t *testing.T) {
	b := newBed(t)
	for i, step := range []struct {
		inputs   string
		launched int
	}{{"a", 1}, {"a", 1}, {"b", 2}, {"a", 3}, {"a", 3}} {
		require.NoError(t, b.Run(b.ctx, create(step.inputs)))
		require.Len(t, b.awx.Jobs(""), step.launched, "step %d", i)
		b.restart(eventlog.Options{})
	}
	require.Len(t, b.reported, 6, "each job's start and end")
	assert.Equal(t, b.reported[0].InputsHash, b.reported[5].InputsHash)
	assert.NotEqual(t, b.reported[0].InputsHash, b.reported[2].InputsHash)
	assert.Equal(t, []any{"jobs/3", api.JobSucceeded}, []any{b.reported[5].ID, b.reported[5].State})
}

func TestFailureBacksOffUntilTheInputsChange(t *testing.T) {
	b := newBed(t)
	b.config.RetryAfter = api.Duration(time.Hour)
	b.play("create", ending(awxtest.Outcome{FailedTask: "Set the VLAN", Message: "10.9.9.9 refused"}))
	for range 3 {
		b.restart(eventlog.Options{})
		assert.Contains(t, b.fails(create("a"), jobs.TaskFailed).Detail, "on leaf-1: 10.9.9.9 refused")
	}
	assert.Len(t, b.awx.Jobs(""), 1)
	assert.Equal(t, `the job failed at the task "Set the VLAN"`, b.reported[1].Message)
	b.play("create", awxtest.Confirm)
	require.NoError(t, b.Run(b.ctx, create("b")))
}

func TestCrashAtAnyWriteLaunchesOnce(t *testing.T) {
	for write := range int32(3) {
		for _, stored := range []bool{false, true} {
			t.Run(fmt.Sprint(write, stored), func(t *testing.T) {
				b, crash := newBed(t), errors.New("crash")
				var writes atomic.Int32
				b.restart(eventlog.Options{Around: func(_ string, do func() error) error {
					if writes.Add(1)-1 != write {
						return do()
					}
					if stored {
						require.NoError(t, do())
					}
					return crash
				}})
				require.ErrorIs(t, b.Run(b.ctx, create("a")), crash)
				b.awx.Settings.Timeout = api.Duration(2 * time.Second) // how long a launch stays in doubt
				b.restart(eventlog.Options{})
				require.NoError(t, b.Run(b.ctx, create("a")))
				assert.Len(t, b.awx.Jobs(""), 1)
				assert.Equal(t, api.JobSucceeded, b.reported[len(b.reported)-1].State)
			})
		}
	}
}

func TestShutdownLeavesTheJobToBeAdopted(t *testing.T) {
	b := newBed(t)
	release := b.hold("create")
	ctx, shutDown := context.WithCancel(b.ctx)
	ended := make(chan error)
	go func() { ended <- b.Run(ctx, create("a")) }()
	b.awx.Await(t, "create", 1, "running")
	shutDown()
	require.ErrorIs(t, <-ended, context.Canceled)
	b.restart(eventlog.Options{})
	b.stillWaits(create("a"))
	release()
	require.NoError(t, b.Run(b.ctx, create("a")))
	assert.Len(t, b.awx.Jobs(""), 1)
}

func TestChangedInputsWaitForTheRunningJob(t *testing.T) {
	b := newBed(t)
	release := b.hold("create")
	b.stillWaits(create("a"))
	b.stillWaits(create("b"))
	require.Len(t, b.awx.Jobs(""), 1)
	release()
	require.NoError(t, b.Run(b.ctx, create("b")))
	assert.Equal(t, "successful", b.awx.Jobs("")[0].Status)
	assert.Len(t, b.awx.Jobs(""), 2)
}

func TestRemovalCancelsWaitsAndOutlastsAFailedDeleteJob(t *testing.T) {
	b := newBed(t)
	require.NoError(t, b.Run(b.ctx, removal))
	require.Empty(t, b.awx.Jobs(""), "nothing was made")

	canceled, ended := make(chan struct{}), make(chan struct{})
	b.play("create", func(ctx context.Context, _ awxtest.Variables) awxtest.Outcome {
		<-ctx.Done()
		close(canceled)
		<-ended
		return awxtest.Outcome{}
	})
	b.play("delete", ending(awxtest.Outcome{FailedTask: "Remove the VLAN"}))
	b.stillWaits(create("a"))
	b.awx.Await(t, "create", 1, "running")
	b.stillWaits(removal)
	<-canceled
	b.stillWaits(removal)
	assert.Empty(t, b.awx.Jobs("delete"), "the canceled job has not ended")
	close(ended)

	_ = b.fails(removal, jobs.TaskFailed)
	assert.Equal(t, api.JobCanceled, b.reported[1].State)
	b.play("delete", awxtest.Confirm)
	b.succeeds(removal)
	require.NoError(t, b.Run(b.ctx, removal))
	require.Len(t, b.awx.Jobs("delete"), 2)
	assert.Contains(t, b.awx.Jobs("delete")[1].Variables, `"metalbus":"a"`)
}

func TestJobThatHangsIsCanceledAndRetried(t *testing.T) {
	b := newBed(t)
	b.hold("create")
	b.config.Timeout = 1
	b.restart(eventlog.Options{})
	_ = b.fails(create("a"), jobs.TimedOut)
	assert.Equal(t, "canceled", b.awx.Jobs("")[0].Status)
	b.play("create", awxtest.Confirm)
	b.config.Timeout = api.Duration(time.Hour)
	b.restart(eventlog.Options{})
	b.succeeds(create("a"))
}

func TestQueryIsNeverAnsweredFromBeforeItWasAsked(t *testing.T) {
	b := newBed(t)
	var runs atomic.Int32
	release := make(chan struct{})
	b.awx.Add(awxtest.Usable("count", func(context.Context, awxtest.Variables) awxtest.Outcome {
		n := runs.Add(1)
		<-release
		return awxtest.Outcome{Artifacts: map[string]any{"n": n}}
	}))
	query := jobs.Query[int]{Key: thing, Template: "count", Artifact: "n"}
	ctx, giveUp := context.WithCancel(b.ctx)
	go func() { _, _ = jobs.Ask(ctx, b.Tracker, query) }()
	b.awx.Await(t, "count", 1, "running")
	giveUp()
	close(release)
	for want := 2; want <= 3; want++ {
		n, err := jobs.Ask(b.ctx, b.Tracker, query)
		require.NoError(t, err)
		assert.Equal(t, want, n)
	}
}

func TestStatusKeepsTheLastTenJobs(t *testing.T) {
	log := logtest.New(t).Log
	subnet := logtest.Create(t, log, "acme", "front", &api.Subnet{})
	show := func(uid string, id int, state api.JobState) {
		require.NoError(t, jobs.Show(t.Context(), log, resource.KeyOf(subnet), uid, api.Job{ID: fmt.Sprint(id), State: state}))
	}
	for id := range 12 {
		show(subnet.Metadata.UID, id, api.JobRunning)
		show(subnet.Metadata.UID, id, api.JobSucceeded)
	}
	show("an earlier subnet of that name", 99, api.JobFailed)
	subnet, _ = eventlog.Get[*api.Subnet](log, "acme", "front")
	require.Len(t, subnet.Status.Jobs, 10)
	assert.Equal(t, api.Job{ID: "2", State: api.JobSucceeded}, subnet.Status.Jobs[0])
	assert.Equal(t, "11", subnet.Status.Jobs[9].ID)
}

func TestRestoredSuccessIsNotTrustedUntilTheJobSucceedsAgain(t *testing.T) {
	b := newBed(t)
	once := jobs.Job{Key: jobs.KeyOf("template"), Template: "create", Inputs: "b"}
	b.succeeds(create("a"))
	b.succeeds(once)
	require.False(t, b.FromBackup(thing))

	_, err := b.bus.JS.Publish(b.ctx, "metalbus.internal.log.format", []byte(`{"version": 1, "id": "restored"}`))
	require.NoError(t, err)
	b.restart(eventlog.Options{})
	release := b.hold("create")
	b.stillWaits(create("a"))
	assert.True(t, b.FromBackup(thing))
	release()
	for range 2 {
		b.succeeds(create("a"))
		b.succeeds(once)
	}
	assert.False(t, b.FromBackup(thing))
	assert.Len(t, b.awx.Jobs(""), 3, "a job on a host's own disks is not repeated")
}
