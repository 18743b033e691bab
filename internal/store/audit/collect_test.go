package audit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/backup"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
)

var aLife = []string{"instance.created", "instance.deleting", "instance.deleted"}

func TestNoRemovalOfHistoryLosesAnEntry(t *testing.T) {
	for name, remove := range map[string]func(*world){
		"purged": func(w *world) {
			_, err := w.Log.Purge(w.t.Context(), time.Now())
			require.NoError(w.t, err)
		},
		"trimmed": func(w *world) {
			usage := eventlog.FollowUsage(w.t.Context(), w.Log, func(string, int64) {})
			require.NoError(w.t, usage.Load(w.t.Context()))
			require.NoError(w.t, usage.Trim(w.t.Context(), "acme", 0))
		},
		"pushed out by a namesake": func(w *world) {
			logtest.Create(w.t, w.Log, "acme", "web", &api.Instance{})
			for n := range 1000 {
				w.label("web", fmt.Sprint(n))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			web := logtest.Create(t, w.Log, "acme", "web", &api.Instance{})
			w.finish("web")
			remove(w)
			for _, event := range w.History(t, resource.KeyOf(web)) {
				require.NotContains(t, string(event.Data), web.Metadata.UID)
			}
			found := types(w.find(events.AuditFilter{Name: "web"}))
			assert.Equal(t, aLife, found[:3])
			if len(found) > 3 {
				assert.Len(t, found, 3+1+1000)
			}
		})
	}
}

func TestEachNoteIsEnteredOnceWhateverFailsAndWhoeverCollects(t *testing.T) {
	w := newWorld(t)
	var collectors sync.WaitGroup
	written := make(chan struct{})
	for range 2 {
		// Of each three writes to the trail one fails, and one loses its answer.
		writes := 0
		log := w.Open(t, eventlog.Options{Around: func(subject string, write func() error) error {
			if writes++; writes%3 == 0 || subject != audit.Subject {
				return write()
			}
			if writes%3 == 1 {
				_ = write()
			}
			return errors.New("crashed")
		}})
		trail := w.open(log)
		collectors.Go(func() {
			for range written {
				_ = trail.Append(t.Context(), nil)
			}
		})
	}
	var want []string
	for n := range 30 {
		want = append(want, fmt.Sprint("web-", n))
		logtest.Create(t, w.Log, "acme", want[n], &api.Instance{})
		written <- struct{}{}
	}
	close(written)
	collectors.Wait()
	var got []string
	for _, e := range w.find(events.AuditFilter{Type: "instance"}) {
		got = append(got, e.Name)
	}
	assert.Equal(t, want, got)
	assert.Empty(t, w.problems())
}

func TestManyChangesShareOneWriteToTheTrail(t *testing.T) {
	w := newWorld(t)
	for n := range 50 {
		logtest.Create(t, w.Log, "acme", fmt.Sprint("web-", n), &api.Instance{})
	}
	assert.Len(t, w.find(events.AuditFilter{Type: "instance.created"}), 50)
	assert.Len(t, w.stored(), 1)
}

func TestARestoreEntersWhatWasStillInTheLogAndNothingTwice(t *testing.T) {
	w := newWorld(t)
	_, err := secretstore.Open(t.Context(), w.JS, w.Log, 1)
	require.NoError(t, err)
	logtest.Create(t, w.Log, "acme", "web", &api.Instance{})
	w.collect()
	w.finish("web")
	for range 2 { // the second backup is of a store that nothing has written to
		var file bytes.Buffer
		_, err = backup.Write(t.Context(), w.JS, &file, "key")
		require.NoError(t, err)
		archive, err := backup.Open(bytes.NewReader(file.Bytes()), "key")
		require.NoError(t, err)
		w = &world{Bus: logtest.New(t), t: t}
		require.NoError(t, w.JS.DeleteStream(t.Context(), eventlog.Stream))
		_, err = archive.Restore(t.Context(), backup.Target{JetStream: w.JS, Replicas: 1})
		require.NoError(t, err)
	}
	w.Log = w.Open(t, eventlog.Options{})
	w.trail = w.open(w.Log)
	assert.Equal(t, []string{"tenant.created", "instance.created", events.AuditRestored, "instance.deleting", "instance.deleted"}, types(w.find(events.AuditFilter{})))
	assert.Empty(t, w.problems())
}

func TestAnEntrySaysWhatChangedAndHoldsNoSecret(t *testing.T) {
	w := newWorld(t)
	logtest.Create(t, w.Log, "acme", "web", &api.Instance{
		Header: api.Header{Metadata: api.Metadata{Annotations: map[string]string{"applied": "hunter2"}}},
		Spec: api.InstanceSpec{
			Image:              &api.Image{URL: "https://me:hunter2@images.example/a.raw?signature=hunter2"},
			TemplateParameters: map[string]string{"password": "hunter2"}, UserDataDigest: "hunter2",
		},
	})
	ctx := eventlog.WithCause(t.Context(), eventlog.Cause{CorrelationID: "r-1", Auth: events.Auth{AuthID: "acme/alice", AuthType: events.AuthUser}})
	_, err := eventlog.Update(ctx, w.Log, "acme", "web", func(i *api.Instance) (events.What, error) {
		i.Metadata.Generation++
		i.Spec.Image.URL, i.Spec.TemplateParameters["password"] = "https://images.example/b.raw", "hunter22"
		return events.Updated, nil
	})
	require.NoError(t, err)
	edits := w.find(events.AuditFilter{Member: "alice"})
	require.Len(t, edits, 1)
	assert.Equal(t, []string{"instance.updated", "acme/alice", "r-1"}, []string{edits[0].Type, edits[0].AuthID, edits[0].Request})
	assert.Equal(t, []events.Change{
		{Field: "spec.image.url", From: "https://images.example/a.raw", To: "https://images.example/b.raw"},
		{Field: "spec.templateParameters.password", From: "(not kept)", To: "(not kept)"},
	}, edits[0].Changes)
	all, err := json.Marshal(w.find(events.AuditFilter{}))
	require.NoError(t, err)
	assert.NotContains(t, string(all), "hunter2")
}

func TestTheLargestResourceCanBeNoted(t *testing.T) {
	w := newWorld(t)
	web := &api.Instance{Status: api.InstanceStatus{Host: &api.HostRef{Name: "host-1"}}}
	web.Metadata.Labels = map[string]string{}
	for n := range 64 {
		web.Metadata.Labels[fmt.Sprintf("%0253d/%063d", 0, n)] = strings.Repeat("v", 63)
		web.Spec.SSHKeys = append(web.Spec.SSHKeys, strings.Repeat("<", 600))
	}
	logtest.Create(t, w.Log, "acme", "web", web)
	found := w.find(events.AuditFilter{Name: "web"})
	require.Equal(t, []string{"instance.created", events.AuditUsageStarted}, types(found))
	assert.Contains(t, found[0].Message, "more fields have changed")
	assert.Equal(t, web.Metadata.Labels, found[1].Meter.Labels)
}

func TestAFloodOfRefusalsIsCountedAndHidesNobodyElse(t *testing.T) {
	w := newWorld(t)
	refuse := func(member string) {
		require.NoError(t, w.trail.Record(t.Context(), events.AuditEntry{Type: events.AuditRequestRefused, Tenant: "acme", AuthID: member}))
	}
	for range 5000 {
		refuse("acme/noisy")
	}
	refuse("acme/quiet")
	w.trail.Close(t.Context())
	counted, entries := 0, w.find(events.AuditFilter{Member: "noisy"})
	for _, e := range entries {
		counted += max(e.Count, 1)
	}
	assert.Equal(t, 5000, counted)
	assert.Less(t, len(entries), 40)
	quiet := w.find(events.AuditFilter{Member: "quiet"})
	require.Len(t, quiet, 1)
	assert.Zero(t, quiet[0].Count)
}

func TestUsersTextStaysTextInACSV(t *testing.T) {
	var out strings.Builder
	require.NoError(t, audit.WriteCSV(&out, []string{"=1+1", " @sum", "-2", "+x", "a,\"b\"", "\x1b[2J", "\t=1", "plain"}))
	assert.Equal(t, `'=1+1,' @sum,'-2,'+x,"a,""b""","""\x1b[2J""","""\t=1""",plain`+"\n", out.String())
}
