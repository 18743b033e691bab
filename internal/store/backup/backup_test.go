package backup_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/backup"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
)

const passphrase = "the installation's"

type store struct {
	*logtest.Bus
	t           *testing.T
	secretStore *secretstore.Store
}

func newStore(t *testing.T) *store {
	s := &store{Bus: logtest.New(t), t: t}
	s.openVault()
	require.NoError(t, tenantstreams.Create(t.Context(), s.JS, config.Default(), "acme"))
	return s
}

func (s *store) openVault() {
	var err error
	s.secretStore, err = secretstore.Open(s.t.Context(), s.JS, s.Log, 1)
	require.NoError(s.t, err)
}

func emptyStore(t *testing.T) *store {
	s := &store{Bus: logtest.New(t), t: t}
	require.NoError(t, s.JS.DeleteStream(t.Context(), eventlog.Stream))
	return s
}

func (s *store) backup() []byte {
	var file bytes.Buffer
	_, err := backup.Write(s.t.Context(), s.JS, &file, passphrase)
	require.NoError(s.t, err)
	return file.Bytes()
}

func (s *store) restore(file io.ReadSeeker) error {
	archive, err := backup.Open(file, passphrase)
	if err == nil {
		_, err = archive.Restore(s.t.Context(), backup.Target{JetStream: s.JS, Replicas: 1})
	}
	if err == nil {
		s.Log = s.Open(s.t, eventlog.Options{})
		s.openVault()
	}
	return err
}

func (s *store) subjects(name string) map[string]uint64 {
	stream, err := s.JS.Stream(s.t.Context(), name)
	require.NoError(s.t, err)
	info, err := stream.Info(s.t.Context(), jetstream.WithSubjectFilter(">"))
	require.NoError(s.t, err)
	return info.State.Subjects
}

func TestDamagedFileOrAnotherKeyIsRefused(t *testing.T) {
	s := newStore(t)
	logtest.Create(t, s.Log, "acme", "web", &api.Instance{})
	file := s.backup()
	assert.NotContains(t, string(file), "METALBUS")

	flipped := slices.Clone(file)
	flipped[len(file)/2] ^= 1
	for name, damaged := range map[string][]byte{
		"empty": nil, "text": []byte("nats:\n"), "cut short": file[:len(file)-1], "flipped": flipped, "added to": append(slices.Clone(file), 0),
	} {
		_, err := backup.Open(bytes.NewReader(damaged), passphrase)
		assert.ErrorIs(t, err, backup.ErrDamaged, name)
	}
	_, err := backup.Open(bytes.NewReader(file), "another's")
	assert.ErrorContains(t, err, "not encrypted with this installation's key")
	assert.ErrorIs(t, s.restore(bytes.NewReader(file)), backup.ErrNotEmpty)
}

// failing is a file whose disk fails once it has been checked.
type failing struct {
	*bytes.Reader
	passes int
}

func (f *failing) Seek(offset int64, whence int) (int64, error) {
	if f.passes++; f.passes > 1 {
		return 0, errors.New("the disk has failed")
	}
	return f.Reader.Seek(offset, whence)
}

func TestInterruptedRestoreCannotBeOpenedAndCanBeRepeated(t *testing.T) {
	from, to := newStore(t), emptyStore(t)
	logtest.Create(t, from.Log, "acme", "web", &api.Instance{})
	file := from.backup()
	require.ErrorContains(t, to.restore(&failing{Reader: bytes.NewReader(file)}), "the disk has failed")
	_, err := eventlog.Open(t.Context(), to.JS, eventlog.Options{})
	require.ErrorIs(t, err, eventlog.ErrImporting)

	news, err := to.NATS.SubscribeSync("metalbus.status.>")
	require.NoError(t, err)
	require.NoError(t, to.restore(bytes.NewReader(file)))
	assert.NotEqual(t, from.Log.ID(), to.Log.ID())
	logtest.Create(t, to.Log, "acme", "db", &api.Instance{})
	first, err := news.NextMsg(logtest.Patience)
	require.NoError(t, err)
	assert.Equal(t, "metalbus.status.acme.instance.db", first.Subject, "history is no news")
}

func TestWaitingRequestKeepsItsHeadersButNotTheServers(t *testing.T) {
	from, to := newStore(t), emptyStore(t)
	request := &nats.Msg{Subject: "metalbus.requests.acme.instance.web", Header: nats.Header{"ce-id": {"7"}}, Data: []byte("{}")}
	_, err := from.JS.PublishMsg(t.Context(), request, jetstream.WithExpectLastSequence(0), jetstream.WithMsgID("once"))
	require.NoError(t, err)
	require.NoError(t, to.restore(bytes.NewReader(from.backup())))
	stream, err := to.JS.Stream(t.Context(), tenantstreams.RequestStream("acme"))
	require.NoError(t, err)
	stored, err := stream.GetMsg(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, nats.Header{"ce-id": {"7"}}, stored.Header)
}

// answer does for request n what api does, in its order.
func (s *store) answer(ctx context.Context, n int, old string) (digest string, err error) {
	web := resource.KeyFor[*api.Instance]("acme", "web")
	prev := s.Log.Peek(web)
	i := prev.Copy().(*api.Instance)
	if digest, err = s.secretStore.Put(ctx, resource.OwnerOf(i), fmt.Append(nil, n)); err != nil {
		return "", err
	}
	i.Spec.RestartTrigger, i.Spec.UserDataDigest = int64(n), digest
	if _, err := s.Log.Save(ctx, prev, i, "updated"); err != nil {
		return "", err
	}
	if old != "" {
		err = s.secretStore.Remove(ctx, resource.OwnerOf(i), old)
	}
	_, stored := s.JS.Publish(ctx, tenantstreams.OutcomeSubject("acme", fmt.Sprint(n)), json.RawMessage("{}"))
	requests, opened := s.JS.Stream(ctx, tenantstreams.RequestStream("acme"))
	if err := errors.Join(err, stored, opened); err != nil {
		return "", err
	}
	return digest, requests.DeleteMsg(ctx, uint64(n))
}

func TestBackupOfABusyStoreIsWhatACrashCouldHaveLeft(t *testing.T) {
	const requests = 60
	from := newStore(t)
	logtest.Create(t, from.Log, "acme", "web", &api.Instance{})
	for n := 1; n <= requests; n++ {
		_, err := from.JS.Publish(t.Context(), fmt.Sprint("metalbus.requests.acme.instance.", n), nil)
		require.NoError(t, err)
	}
	var (
		busy    sync.WaitGroup
		files   [][]byte
		reached = make(chan struct{}, requests)
	)
	busy.Go(func() {
		defer close(reached)
		var err error
		for n, digest := 1, ""; n <= requests && assert.NoError(t, err); n++ {
			if digest, err = from.answer(t.Context(), n, digest); n%20 == 1 {
				reached <- struct{}{}
			}
		}
	})
	for range reached {
		files = append(files, from.backup())
	}
	busy.Wait()

	for _, file := range files {
		to := emptyStore(t)
		require.NoError(t, to.restore(bytes.NewReader(file)))
		web, _ := eventlog.Get[*api.Instance](to.Log, "acme", "web")
		_, err := to.secretStore.Get(t.Context(), "acme", web.Spec.UserDataDigest)
		require.NoError(t, err, "an event has its data")
		applied := int(web.Spec.RestartTrigger)
		waiting, outcomes := len(to.subjects(tenantstreams.RequestStream("acme"))), len(to.subjects(tenantstreams.OutcomeStream("acme")))
		assert.Contains(t, []int{applied - 1, applied}, outcomes, "an outcome has its effect")
		assert.Contains(t, []int{outcomes - 1, outcomes}, requests-waiting, "a request has an outcome, or waits")
		assert.LessOrEqual(t, len(to.subjects(secretstore.Stream)), 4, "removed data stays removed")
	}
}

// overtaking runs once when a stream is opened after the log's copying has begun.
type overtaking struct {
	jetstream.JetStream
	reads *nats.Subscription
	once  func()
}

func (o overtaking) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	for read, err := o.reads.NextMsg(0); err == nil; read, err = o.reads.NextMsg(0) {
		if bytes.Contains(read.Data, []byte("next_by_subj")) {
			o.once()
		}
	}
	return o.JetStream.Stream(ctx, name)
}

func TestResourceThatIsDeletedAndPurgedDuringABackupDoesNotComeBack(t *testing.T) {
	from, to := newStore(t), emptyStore(t)
	logtest.Create(t, from.Log, "acme", "web", &api.Instance{})
	logtest.Create(t, from.Log, "acme", "db", &api.Instance{})
	reads, err := from.NATS.SubscribeSync(jetstream.DefaultAPIPrefix + "STREAM.MSG.GET." + eventlog.Stream)
	require.NoError(t, err)
	var file bytes.Buffer
	_, err = backup.Write(t.Context(), overtaking{from.JS, reads, sync.OnceFunc(func() {
		logtest.Edit(t, from.Log, "acme", "web", func(i *api.Instance) { i.Metadata.Deletion = &api.Deletion{FinishedAt: resource.Now()} })
		_, err := from.Log.Purge(t.Context(), resource.Now().AddDate(0, 0, 1))
		require.NoError(t, err)
	})}, &file, passphrase)
	require.NoError(t, err)
	require.NoError(t, to.restore(bytes.NewReader(file.Bytes())))
	restored := eventlog.List[*api.Instance](to.Log)
	require.Len(t, restored, 1)
	assert.Equal(t, "db", restored[0].Metadata.Name)
}
