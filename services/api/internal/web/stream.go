package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// heartbeat keeps proxies from closing a quiet stream, and finds dead readers.
	heartbeat = 15 * time.Second
	// tokenCheck bounds how long a quiet stream outlives its token.
	tokenCheck = time.Second
	// gather lets a busy stream's events share a query.
	gather = 50 * time.Millisecond
)

// changeOf is the topic that tells streams with this filter to ask for more. An
// empty part matches all. No event is held for them, so a slow reader costs the others nothing.
type changeOf resource.Key

func announceChanges(ctx context.Context, log *eventlog.Log) {
	for _, kind := range api.Kinds() {
		log.WatchEntries(ctx, kind, func(_, now *eventlog.Entry) {
			for _, tenant := range []string{now.Key.Tenant, ""} {
				for _, token := range []string{now.Key.Kind, ""} {
					log.Fire(changeOf{Tenant: tenant, Kind: token, Name: now.Key.Name})
					log.Fire(changeOf{Tenant: tenant, Kind: token})
				}
			}
		})
	}
}

// stream takes every event from a replay, each from the cursor of the last, so
// it can neither miss nor repeat one. It ends on any fault, and the reader resumes.
func (s *server) stream(c *call) error {
	var problems problem.List
	follow := !c.query.Has("follow") || c.flag("follow", &problems)
	if len(problems) > 0 {
		return badCall(problems)
	}
	question := events.Question{
		Kind: c.query.Get("kind"), Name: c.query.Get("name"), AllTenants: c.route.Audience == routes.Operator,
		// A browser that reconnects sends its first URL again.
		Cursor: cmp.Or(c.Header.Get("Last-Event-ID"), c.query.Get("cursor")),
	}
	filter, changed := changeOf{Tenant: c.PathValue("tenant"), Kind: strings.ToLower(question.Kind), Name: question.Name}, reconcile.NewSignal()
	reader := s.Log.NewReader(changed.Raise)
	defer reader.Forget()
	reader.Await(filter)
	page, err := s.replay(c, question)
	if err != nil {
		return err
	}
	c.w.Header().Set("X-Accel-Buffering", "no")
	begin(c.w, http.StatusOK, "text/event-stream")
	for err == nil {
		if err = send(c.w, frames(page.Events)); err == nil && !page.More {
			if !follow {
				return nil
			}
			err = s.awaitChange(c, changed)
		}
		if question.Cursor = page.Cursor; err == nil {
			reader.Await(filter)
			page, err = s.replay(c, question)
		}
	}
	if c.Context().Err() == nil {
		reason, _ := json.Marshal(asProblem(err))                               // it holds only text
		_ = send(c.w, fmt.Appendf(nil, "event: problem\ndata: %s\n\n", reason)) // the stream ends either way
	}
	return nil
}

// replay gives no event that was written after the token was revoked.
func (s *server) replay(c *call, question events.Question) (events.Answer, error) {
	page, err := s.ask(c, events.QueryReplay, question)
	if err != nil || len(page.Events) == 0 {
		return page, err
	}
	if err := s.sync(c); err != nil {
		return page, err
	}
	return page, s.stillAllowed(c)
}

// awaitChange returns when a replay is due.
func (s *server) awaitChange(c *call, changed reconcile.Signal) (err error) {
	reconcile.Sleep(c.Context(), gather)
	for beat, check := time.Tick(heartbeat), time.Tick(tokenCheck); err == nil; {
		select {
		case <-changed:
			return nil
		case <-c.Context().Done():
			err = c.Context().Err()
		case <-check:
			err = s.stillAllowed(c)
		case <-beat:
			// The replay that follows keeps the cursor young, and tells an outage from a quiet system.
			return send(c.w, []byte(": alive\n\n"))
		}
	}
	return err
}

func frames(page []events.Event) []byte {
	var text bytes.Buffer
	for _, event := range page {
		data, _ := json.Marshal(event) // it was JSON a moment ago, and is now one line
		fmt.Fprintf(&text, "id: %s\ndata: %s\n\n", event.Cursor, data)
	}
	return text.Bytes()
}

// send sets a deadline only while it writes: HTTP/2 ends an idle stream at one.
func send(w http.ResponseWriter, text []byte) error {
	control := http.NewResponseController(w)
	err := control.SetWriteDeadline(time.Now().Add(writeTimeout))
	if err == nil {
		_, err = w.Write(text)
	}
	if err == nil {
		err = control.Flush()
	}
	return cmp.Or(err, control.SetWriteDeadline(time.Time{}))
}
