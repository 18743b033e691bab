package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/pkg/client"
)

// consoleOverHTTP is for a user who cannot reach NATS.
func consoleOverHTTP(cmd *cobra.Command, name string) (askConsole, error) {
	path := contextPath(cmd, defaultContext)
	settings, err := loadContext(path)
	if err != nil {
		return nil, err
	}
	if settings.HTTPURL == "" || settings.Token == "" {
		return nil, usageError(`--http needs "httpURL" and "token" in %s`, path)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if settings.CA != "" {
		authority, err := os.ReadFile(settings.CA)
		if err != nil {
			return nil, err
		}
		// The HTTP API may have the same authority as NATS, or a public one.
		trusted, _ := x509.SystemCertPool()
		transport.TLSClientConfig = &tls.Config{RootCAs: cmp.Or(trusted, x509.NewCertPool())}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authority)
	}
	tenant := cmp.Or(cmd.Flag("tenant").Value.String(), settings.Tenant)
	h := httpConsole{
		client: &http.Client{Transport: transport, Timeout: 40 * time.Second}, token: settings.Token,
		url: strings.TrimSuffix(settings.HTTPURL, "/") + routes.ConsolePath(url.PathEscape(tenant), url.PathEscape(name)),
	}
	return func(ctx context.Context, query events.Query, call events.ConsoleCall) (events.Console, error) {
		return backoff.Retry(ctx, func() (events.Console, error) { return h.ask(ctx, query, call) }, backoff.WithMaxElapsedTime(30*time.Second))
	}, nil
}

type httpConsole struct {
	client     *http.Client
	url, token string
}

// ask marks as permanent the errors that are not worth another try.
func (h httpConsole) ask(ctx context.Context, query events.Query, call events.ConsoleCall) (answer events.Console, err error) {
	method, address := http.MethodPost, h.url
	body, _ := json.Marshal(call) // it holds only text and numbers
	switch query {
	case events.QueryConsoleInput:
		address += "/input"
	case events.QueryConsoleLog:
		method, address, body = http.MethodGet, address+"/log", nil
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return answer, backoff.Permanent(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + h.token}, "Content-Type": {"application/json"}}
	response, err := h.client.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	var problem events.Problem
	switch {
	case err != nil:
		return answer, fmt.Errorf("%w: %w", client.ErrUnreachable, err)
	case response.StatusCode == http.StatusOK && query == events.QueryConsoleLog:
		return events.Console{Output: body}, nil
	case response.StatusCode == http.StatusOK:
		err = json.Unmarshal(body, &answer)
		return answer, backoff.Permanent(err)
	case response.StatusCode >= http.StatusInternalServerError:
		return answer, fmt.Errorf("%w: %s answers %s", client.ErrUnreachable, address, response.Status)
	case json.Unmarshal(body, &problem) != nil || len(problem.Errors) == 0:
		return answer, backoff.Permanent(fmt.Errorf("%s answers %s", address, response.Status))
	}
	return answer, backoff.Permanent(&client.RejectedError{Errors: problem.Errors})
}
