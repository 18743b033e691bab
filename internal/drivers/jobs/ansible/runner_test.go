package ansible_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/ansible"
)

const patience, poll = 3 * time.Minute, 10 * time.Millisecond

type bed struct {
	*testing.T
	settings ansible.Settings
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	dir := t.TempDir()
	b := &bed{T: t, settings: ansible.Settings{PlaybookDir: dir, InventoryFile: filepath.Join(dir, "inventory"), StateDir: filepath.Join(dir, "job's state")}}
	b.write("inventory", "here ansible_connection=local ansible_python_interpreter=/usr/bin/python3\n")
	return b
}

func (b *bed) write(name, text string) string {
	path := filepath.Join(b.settings.PlaybookDir, name)
	require.NoError(b, os.WriteFile(path, []byte(text), 0o700))
	return path
}

// runner is a new one each time, as after a crash.
func (b *bed) runner() *ansible.Runner {
	r, err := ansible.New(b.settings, zap.NewNop())
	require.NoError(b, err)
	return r
}

func (b *bed) launch(r *ansible.Runner, playbook, inputs string) jobs.Launch {
	l := jobs.Launch{Token: uuid.NewString(), Inputs: []byte(inputs)}
	b.write(l.Token+".yml", playbook)
	var err error
	l.Template, err = r.Resolve(b.Context(), l.Token)
	require.NoError(b, err)
	id, err := r.Launch(b.Context(), l)
	require.NoError(b, err)
	require.Equal(b, l.Token, id)
	return l
}

func (b *bed) end(l jobs.Launch, cancel bool) (status jobs.Status) {
	require.EventuallyWithT(b, func(t *assert.CollectT) {
		var err error
		if cancel {
			require.NoError(t, b.runner().Cancel(b.Context(), l.Token))
		}
		status, err = b.runner().Status(b.Context(), l.Token)
		require.NoError(t, err)
		assert.True(t, status.Ended)
	}, patience, poll)
	return status
}

func TestJobIsAdoptedCanceledAndMissed(t *testing.T) {
	b := newBed(t)
	b.settings.MaxJobs = 1
	b.settings.Program = b.write("program", "#!/bin/sh\nsleep 300\n")
	first := b.runner()
	l := b.launch(first, "", "{}")
	_, err := first.Resolve(t.Context(), l.Token)
	require.ErrorIs(t, err, jobs.ErrLater)

	id, err := b.runner().Find(t.Context(), l)
	require.NoError(t, err)
	require.Equal(t, l.Token, id)
	status, err := b.runner().Status(t.Context(), id)
	require.NoError(t, err)
	require.False(t, status.Ended)
	assert.Equal(t, jobs.Canceled, b.end(l, true).Failure.Reason)

	require.NoError(t, os.RemoveAll(b.settings.StateDir))
	assert.Equal(t, jobs.Purged, b.end(l, false).Failure.Reason)
	id, err = b.runner().Find(t.Context(), l)
	require.NoError(t, err)
	assert.Empty(t, id)
}

func TestOversizedResultIsNotReadWhole(t *testing.T) {
	b := newBed(t)
	b.settings.Program = b.write("program", "#!/bin/sh\ndd if=/dev/null of=\"$METALBUS_RESULT\" bs=1048576 seek=64\n")
	status := b.end(b.launch(b.runner(), "", "{}"), false)
	require.Nil(t, status.Failure)
	assert.Equal(t, jobs.MaxArtifactBytes+1, len(status.Artifacts))
	assert.ErrorContains(t, status.Artifacts.Decode("leases", new(any)), "more than 8 MiB")
}

func TestMissingPlaybookOrProgramIsNamed(t *testing.T) {
	b := newBed(t)
	_, err := b.runner().Resolve(t.Context(), "absent")
	assert.ErrorContains(t, err, "absent.yml: no such file")
	b.write("there.yml", "")
	b.settings.Program = filepath.Join(b.settings.PlaybookDir, "no-ansible")
	_, err = b.runner().Resolve(t.Context(), "there")
	assert.ErrorContains(t, err, "install ansible-core")
}
