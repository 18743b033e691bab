package netris

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"

	"github.com/metalbus/metalbus/internal/config/secretfile"
	"github.com/metalbus/metalbus/internal/control/lease"
)

const (
	authPath      = "/api/auth"
	sessionCookie = "connect.sid"
	connections   = 16
	maxAnswer     = 256 << 20
	// readTries is how often a GET is sent while it is answered 304.
	readTries = 6
)

// client speaks the controller's protocol, and keeps itself logged in.
type client struct {
	settings Settings
	http     http.Client

	turn    *semaphore.Weighted
	session string
	// refused is the last login's error. It is repeated for a while, so that many calls do not each try a wrong password.
	refused   error
	refusedAt time.Time
}

func newClient(s Settings) (*client, error) {
	c := &client{settings: s, turn: semaphore.NewWeighted(1)}
	if _, err := c.password(); err != nil {
		return nil, err
	}
	transport, err := secretfile.Transport(s.CAFile)
	if err != nil {
		return nil, err
	}
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = connections, connections
	c.http = http.Client{
		Transport: lease.Guard(transport), Timeout: time.Duration(s.Timeout),
		// A redirect could take the password elsewhere, or turn a write into a read.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, nil
}

func (c *client) password() (string, error) {
	return secretfile.Read("password", c.settings.PasswordFile, c.settings.PasswordEnv)
}

// refusal is an answer that is no success.
type refusal struct {
	call    string
	status  int
	message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Netris answered %s with %d: %.300s", r.call, r.status, r.message)
}

// statusOf gives 0 unless err is a refusal.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

// get never takes a 304 for an answer: it has no body.
func (c *client) get(ctx context.Context, path string) (json.RawMessage, error) {
	return backoff.Retry(ctx, func() (json.RawMessage, error) {
		data, err := c.call(ctx, http.MethodGet, path, nil)
		if err != nil && statusOf(err) != http.StatusNotModified {
			err = backoff.Permanent(err)
		}
		return data, err
	}, backoff.WithBackOff(c.pauses()), backoff.WithMaxTries(readTries))
}

func (c *client) pauses() backoff.BackOff {
	return backoff.NewConstantBackOff(time.Duration(c.settings.PollInterval))
}

// call asks whether the login still holds after any refusal, since Netris
// documents no status for an expired one.
func (c *client) call(ctx context.Context, method, path string, body any) (json.RawMessage, error) {
	session, err := c.login(ctx, "")
	if err != nil {
		return nil, err
	}
	data, _, err := c.send(ctx, session, method, path, body)
	if status := statusOf(err); status == 0 || status == http.StatusNotModified {
		return data, err
	}
	if _, _, check := c.send(ctx, session, http.MethodGet, authPath, nil); statusOf(check) == 0 {
		return nil, err
	}
	if session, err = c.login(ctx, session); err != nil {
		return nil, err
	}
	data, _, err = c.send(ctx, session, method, path, body)
	return data, err
}

// login gives a session other than the expired one.
func (c *client) login(ctx context.Context, expired string) (string, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer c.turn.Release(1)
	if c.session != "" && c.session != expired {
		return c.session, nil
	}
	if time.Since(c.refusedAt) < time.Duration(c.settings.PollInterval) {
		return "", c.refused
	}
	password, err := c.password()
	if err != nil {
		return "", err
	}
	_, c.session, err = c.send(ctx, "", http.MethodPost, authPath, object{"user": c.settings.Username, "password": password, "auth_scheme_id": 1})
	switch status := statusOf(err); {
	case status != 0:
		// Netris's own words are left out: they may repeat the request.
		c.refused = fmt.Errorf("log in to Netris as %q: refused with status %d; check url, username and the password", c.settings.Username, status)
		c.refusedAt, err = time.Now(), c.refused
	case err == nil && c.session == "":
		err = errors.New("log in to Netris: the answer has no cookie " + sessionCookie)
	}
	return c.session, err
}

// send sees a write through once it has begun, so that none lands after its call has returned.
func (c *client) send(ctx context.Context, session, method, path string, body any) (data json.RawMessage, newSession string, err error) {
	if err := ctx.Err(); err != nil {
		return nil, "", err
	}
	var text []byte
	if body != nil {
		if text, err = json.Marshal(body); err != nil {
			return nil, "", err
		}
	}
	if method != http.MethodGet && path != authPath {
		ctx = context.WithoutCancel(ctx)
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.settings.URL, "/")+path, bytes.NewReader(text))
	if err != nil {
		return nil, "", err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"no-cache"}, "Pragma": {"no-cache"}}
	if session != "" {
		request.AddCookie(&http.Cookie{Name: sessionCookie, Value: session})
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, "", fmt.Errorf("reach Netris: %w", err)
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer)); err != nil {
		return nil, "", fmt.Errorf("read Netris's answer to %s %s: %w", method, path, err)
	}
	if data, err = unwrap(method, path, response.StatusCode, text); err != nil {
		return nil, "", err
	}
	for _, cookie := range response.Cookies() {
		if cookie.Name == sessionCookie {
			newSession = cookie.Value
		}
	}
	return data, newSession, nil
}

// unwrap checks the status and the envelope. A login is judged by its status and cookie.
func unwrap(method, path string, status int, text []byte) (json.RawMessage, error) {
	var envelope struct {
		IsSuccess *bool           `json:"isSuccess"`
		Message   word            `json:"message"`
		Data      json.RawMessage `json:"data"`
	}
	known := json.Unmarshal(text, &envelope) == nil && envelope.IsSuccess != nil
	bare := path == authPath || method == http.MethodDelete && status == http.StatusNoContent
	if status/100 == 2 && (known && *envelope.IsSuccess || !known && bare) {
		return envelope.Data, nil
	}
	r := &refusal{call: method + " " + path, status: status, message: string(envelope.Message)}
	if !known {
		r.message = "the body is no Netris envelope"
	}
	return nil, r
}
