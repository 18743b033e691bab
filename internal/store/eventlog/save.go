package eventlog

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Save writes o as the event after prev, or gives ErrConflict. It sets o's
// identity, revision and phase. If o equals prev it writes nothing and returns
// prev. An o with another uid starts a new history at revision 1.
func (l *Log) Save(ctx context.Context, prev *Entry, o api.Object, what events.What) (*Entry, error) {
	kind, head := api.KindOf(o), o.Head()
	head.APIVersion, head.Kind = api.Version, kind.Name
	head.Metadata.Tenant, head.Metadata.Name = prev.Key.Tenant, prev.Key.Name
	o.Common().Phase = resource.Phase(o)
	base := prev
	if prev.Object == nil || prev.Object.Head().Metadata.UID != head.Metadata.UID {
		base = &Entry{Key: prev.Key, Object: kind.New()}
	}
	head.Metadata.Revision = base.Object.Head().Metadata.Revision
	if reflect.DeepEqual(o, base.Object) {
		return prev, nil
	}
	entry, err := successor(base, o)
	switch {
	case err != nil || entry == nil:
		return prev, err
	case l.Newer(prev) != nil:
		return nil, ErrConflict
	}
	if err := l.checkWrites(base.Object, entry.Object); err != nil {
		l.opts.Logger.DPanic("a save was refused, which is a bug: "+err.Error(), zap.Stringer("resource", prev.Key))
		return nil, fmt.Errorf("save %s: %w", prev.Key, err)
	}
	entry.Cause = l.causeAfter(ctx, prev, what)
	msg, err := l.eventOf(entry, base.Object, what, prev.Seq)
	if err == nil {
		err = l.note(ctx, msg, what, prev, entry)
	}
	if err != nil {
		return nil, err
	}
	entry.bytes = StoredBytes(msg.Subject, len(msg.Data))
	if entry.Seq, err = l.Append(ctx, msg, prev.Seq); err != nil {
		return nil, err
	}
	l.view.putEntry(entry)
	return entry, nil
}

// successor gives o, at the next revision, as every other process will decode
// it. It gives nil if only that decoding shows o to be what prev is, as when o
// has an empty list in place of none.
func successor(prev *Entry, o api.Object) (*Entry, error) {
	revision := &o.Head().Metadata.Revision
	*revision++
	data, err := json.Marshal(o)
	if err == nil && prev.unknown {
		var known []byte
		if known, err = json.Marshal(prev.Object); err == nil {
			data, err = keepUnknown(prev.JSON, known, data)
		}
	}
	next := &Entry{Key: prev.Key}
	if err == nil {
		err = next.decode(api.KindOf(o), data)
	}
	if err != nil {
		return nil, err
	}
	next.Object.Head().Metadata.Revision--
	if reflect.DeepEqual(next.Object, prev.Object) {
		*revision--
		return nil, nil
	}
	next.Object.Head().Metadata.Revision++
	return next, nil
}

func (l *Log) eventOf(entry *Entry, old api.Object, what events.What, after uint64) (*nats.Msg, error) {
	event, err := events.New(path.Join("/metalbus", l.service), events.Type(api.KindOf(old), what), nil)
	if err != nil {
		return nil, err
	}
	if what == events.Progressed {
		event.Summary = summary(old, entry.Object)
	}
	key := entry.Key
	event.Data, event.Subject = entry.JSON, key.Name
	event.Cursor = Cursor{Log: l.ID(), Time: event.Time, Kind: key.Kind, Tenant: key.Tenant, Name: key.Name, Seq: after}.String()
	data, err := jsonv2.Marshal(l.envelopeOf(event, entry.Cause), lenient)
	return &nats.Msg{Subject: Subject(key), Header: nats.Header{"Content-Type": {events.ContentType}}, Data: data}, err
}
