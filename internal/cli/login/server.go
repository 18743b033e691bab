// Package login signs a person in by the device flow, and keeps their credentials renewed.
package login

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config/secretfile"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/pkg/client"
)

const (
	callTimeout = 40 * time.Second
	maxAnswer   = 1 << 20
	// RFC 8628 has this as the default pause between polls, and as the step by which it grows.
	pollStep = 5 * time.Second
)

// Server is an installation's HTTP API.
type Server struct {
	URL string `json:"url"`
	// CA is the path of the certificates that verify it, if not the system's.
	CA string `json:"ca,omitempty"`
}

// ask gives client.ErrUnreachable for a fault that may pass, and a *client.RejectedError for a refusal.
func (s Server) ask(ctx context.Context, step string, call routes.SignOnCall) (answer routes.SignOnAnswer, err error) {
	transport, err := secretfile.Transport(s.CA)
	if err != nil {
		return answer, err
	}
	defer transport.CloseIdleConnections()
	body, _ := json.Marshal(call) // it holds only text
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(s.URL, "/")+routes.SignOnPath+step, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	// A redirect would take the refresh token elsewhere.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := (&http.Client{Transport: transport, Timeout: callTimeout, CheckRedirect: stay}).Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	}
	if err != nil {
		return answer, fmt.Errorf("%w: %w", client.ErrUnreachable, err)
	}
	if response.StatusCode == http.StatusOK && json.Unmarshal(body, &answer) == nil {
		return answer, nil
	}
	var problem events.Problem
	_ = json.Unmarshal(body, &problem) // a proxy's answer leaves it empty
	switch {
	case response.StatusCode >= http.StatusInternalServerError, response.StatusCode == http.StatusTooManyRequests:
		return answer, fmt.Errorf("%w: %s: %s", client.ErrUnreachable, s.URL, cmp.Or(problem.Detail, response.Status))
	case len(problem.Errors) == 0:
		return answer, fmt.Errorf("%s answers %s, and not as Metalbus's HTTP API would", s.URL, response.Status)
	}
	return answer, &client.RejectedError{Errors: problem.Errors}
}

// SignIn has show tell the person where to go, and returns when they have been there.
// The answer has a Login for the user with that public key, or the Tenants to choose from.
func (s Server) SignIn(ctx context.Context, tenant, user string, show func(address, code string)) (routes.SignOnAnswer, error) {
	begun, err := s.ask(ctx, routes.SignOnDevice, routes.SignOnCall{})
	if err != nil {
		return begun, err
	}
	show(begun.URL, begun.UserCode)
	for pause := cmp.Or(time.Duration(max(begun.Interval, 0))*time.Second, pollStep); ; {
		select {
		case <-ctx.Done():
			return routes.SignOnAnswer{}, ctx.Err()
		case <-time.After(pause):
		}
		answer, err := s.ask(ctx, routes.SignOnPoll, routes.SignOnCall{Code: begun.Code, User: user, Tenant: tenant})
		passing := errors.Is(err, client.ErrUnreachable) && time.Now().Before(begun.Expires)
		if answer.Slower || passing {
			pause += pollStep
		} else if !answer.Wait {
			return answer, err
		}
	}
}
