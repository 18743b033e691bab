package audit_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func (w *world) stream() jetstream.Stream {
	stream, err := w.JS.Stream(w.t.Context(), audit.Stream)
	require.NoError(w.t, err)
	return stream
}

func (w *world) stored() (all []*nats.Msg) {
	stream := w.stream()
	for seq := uint64(1); seq <= stream.CachedInfo().State.LastSeq; seq++ {
		msg, err := stream.GetMsg(w.t.Context(), seq)
		require.NoError(w.t, err)
		msg.Header.Del(jetstream.ExpectedLastSubjSeqHeader)
		all = append(all, &nats.Msg{Subject: msg.Subject, Header: msg.Header, Data: msg.Data})
	}
	return all
}

// rewrite makes the stream anew, as only someone with the services' credentials could.
func (w *world) rewrite(messages []*nats.Msg) {
	config := w.stream().CachedInfo().Config
	config.DenyDelete = false
	require.NoError(w.t, w.JS.DeleteStream(w.t.Context(), audit.Stream))
	_, err := w.JS.CreateStream(w.t.Context(), config)
	require.NoError(w.t, err)
	for _, msg := range messages {
		_, err := w.JS.PublishMsg(w.t.Context(), msg)
		require.NoError(w.t, err)
	}
}

func (w *world) issue(name string) {
	require.NoError(w.t, w.trail.Record(w.t.Context(), events.AuditEntry{Type: events.AuditAccessIssued, Name: name}))
}

// fiveEntries are in a message each.
func fiveEntries(t *testing.T) (*world, audit.Head) {
	w := newWorld(t)
	for n := 2; n <= 5; n++ {
		w.issue(fmt.Sprint("key-", n))
	}
	require.Empty(t, w.problems())
	head, err := w.trail.Head(t.Context())
	require.NoError(t, err)
	return w, head
}

func TestVerifyFindsARemovedOrChangedEntryAlsoAfterTheTrailHasGoneOn(t *testing.T) {
	change := func(n int) func([]*nats.Msg) []*nats.Msg {
		return func(all []*nats.Msg) []*nats.Msg {
			all[n-1].Data = bytes.Replace(all[n-1].Data, []byte("key-"), []byte("kex-"), 1)
			return all
		}
	}
	for want, tamper := range map[string]func([]*nats.Msg) []*nats.Msg{
		"entries 1 to 2 are missing, and had not expired": func(all []*nats.Msg) []*nats.Msg { return all[2:] },
		"entries 3 to 3 are missing":                      func(all []*nats.Msg) []*nats.Msg { return slices.Delete(all, 2, 3) },
		"entries 4 to 5 are missing":                      func(all []*nats.Msg) []*nats.Msg { return all[:3] },
		"entries 1 to 5 are missing":                      func([]*nats.Msg) []*nats.Msg { return nil },
		"entry 2 comes after entry 3":                     func(all []*nats.Msg) []*nats.Msg { all[1], all[2] = all[2], all[1]; return all },
		"entry 3, or the one before it, was changed":      change(3),
		"entry 5, or the one before it, was changed":      change(5),
	} {
		t.Run(want, func(t *testing.T) {
			w, head := fiveEntries(t)
			require.NoError(t, w.trail.Anchor(t.Context(), head))
			w.rewrite(tamper(w.stored()))
			assert.Contains(t, fmt.Sprint(w.problems()), want)
			w.issue("later")
			assert.Contains(t, fmt.Sprint(w.problems()), want)
		})
	}
}

func TestATailThatIsRemovedBeforeItsAnchorLeavesAGap(t *testing.T) {
	w, _ := fiveEntries(t)
	assert.Error(t, w.stream().DeleteMsg(t.Context(), 5), "the stream lets no single message be deleted")
	w.rewrite(w.stored())
	require.NoError(t, w.stream().DeleteMsg(t.Context(), 5))
	assert.Equal(t, []string{"the entries after 4 are missing"}, w.problems())
	w.issue("later")
	assert.Equal(t, []string{"entries 5 to 5 are missing"}, w.problems())
}

func TestAChainThatIsWrittenAnewDiffersFromTheAnchorAndFromAHashKeptOutside(t *testing.T) {
	w, head := fiveEntries(t)
	expecting := func() []string {
		found, err := w.trail.Verify(t.Context(), &audit.Chain{Expect: head.Hash})
		require.NoError(t, err)
		return found.Problems
	}
	require.Empty(t, expecting())
	w.rewrite(w.stored()[:4])
	w.issue("forged")
	require.Empty(t, w.problems())
	assert.Contains(t, fmt.Sprint(expecting()), "no entry has the hash")
	require.NoError(t, w.trail.Anchor(t.Context(), head))
	assert.Contains(t, fmt.Sprint(w.problems()), "entry 5 is not the one that the event log remembers")
}

func TestAnExpiryThatOvertakesACheckIsNoDamage(t *testing.T) {
	w, _ := fiveEntries(t)
	var chain audit.Chain
	_, err := w.trail.Check(t.Context(), &chain, func(audit.Batch) error { return audit.ErrEnough })
	require.NoError(t, err)
	require.NoError(t, w.trail.Expire(t.Context(), 4))
	found, err := w.trail.Verify(t.Context(), &chain)
	require.NoError(t, err)
	assert.Empty(t, found.Problems)
	assert.Len(t, w.find(events.AuditFilter{}), 3)
}

func TestALogThatHasGoneBackIsCollectedFromItsNewEnd(t *testing.T) {
	w, head := fiveEntries(t)
	all := w.stored()
	head.Through += 1000
	ahead, err := json.Marshal(head)
	require.NoError(t, err)
	all[len(all)-1].Header.Set("Metalbus-Head", string(ahead))
	w.rewrite(all)
	w.trail = w.open(w.Log)
	logtest.Create(t, w.Log, "acme", "web", &api.Instance{})
	assert.Equal(t, []string{events.AuditRestored, "instance.created"}, types(w.find(events.AuditFilter{}))[5:])
}
