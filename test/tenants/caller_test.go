package tenants

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/schemas"
	"github.com/metalbus/metalbus/test/site"
)

const noImage = `{"spec": {"hostType": "small", "template": "noop"}}`

// caller uses the HTTP API, and holds every answer against the OpenAPI document.
type caller struct {
	t          *testing.T
	url, token string
	client     *http.Client
}

func callerOf(t *testing.T, as client.Context) caller {
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return caller{t: t, url: as.HTTPURL, token: as.Token, client: &http.Client{Transport: transport}}
}

// granted is a caller with a new token.
func granted(t *testing.T, s *site.Site, grant token.Grant) caller {
	c := callerOf(t, s.Tenant)
	c.token = token.New()
	_, err := token.Store{Log: s.Daemon.Log}.Add(t.Context(), token.Hash(c.token), grant)
	require.NoError(t, err)
	return c
}

func (c caller) with(token string) caller {
	c.token = token
	return c
}

type answer struct {
	status int
	header http.Header
	body   string
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// send takes a line such as "GET /v1/whoami", and headers such as "Accept: */*".
func (c caller) send(line, body string, headers ...string) *http.Response {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), site.Patience)
	c.t.Cleanup(cancel)
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
	require.NoError(c.t, err)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := c.client.Do(request)
	require.NoError(c.t, err, line)
	return response
}

// call reads none of a stream.
func (c caller) call(line, body string, headers ...string) answer {
	c.t.Helper()
	response := c.send(line, body, headers...)
	defer response.Body.Close()
	var text []byte
	if response.Header.Get("Content-Type") != "text/event-stream" {
		var err error
		text, err = io.ReadAll(response.Body)
		require.NoError(c.t, err, line)
	}
	require.NoError(c.t, described().check(response, text), "%s: %d %.2000s", line, response.StatusCode, text)
	return answer{response.StatusCode, response.Header, string(text)}
}

func (c caller) must(status int, line, body string, headers ...string) answer {
	c.t.Helper()
	got := c.call(line, body, headers...)
	require.Equal(c.t, status, got.status, "%s: %s", line, got.body)
	return got
}

// feed is an open stream of server-sent events.
type feed struct {
	t *testing.T
	io.Closer
	lines *bufio.Reader
}

func (c caller) follow(path string, headers ...string) feed {
	c.t.Helper()
	response := c.send("GET "+path, "", headers...)
	c.t.Cleanup(func() { response.Body.Close() })
	require.Equal(c.t, http.StatusOK, response.StatusCode, path)
	return feed{t: c.t, Closer: response.Body, lines: bufio.NewReader(response.Body)}
}

// frame gives the fields of the next frame that has data.
func (f feed) frame() map[string]string {
	f.t.Helper()
	for fields := map[string]string{}; ; {
		line, err := f.lines.ReadString('\n')
		require.NoError(f.t, err)
		if line == "\n" && fields["data"] != "" {
			return fields
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] = value
	}
}

func (f feed) next() events.Event {
	f.t.Helper()
	fields := f.frame()
	require.Empty(f.t, fields["event"], fields["data"])
	event := decode[events.Event](f.t, fields["data"])
	require.Equal(f.t, event.Cursor, fields["id"])
	return event
}

// end reads to the end, and gives the reason for it and all that came before.
func (f feed) end() (why events.Problem, before string) {
	f.t.Helper()
	for {
		fields := f.frame()
		if fields["event"] == "problem" {
			_, err := f.lines.ReadByte()
			require.ErrorIs(f.t, err, io.EOF)
			return decode[events.Problem](f.t, fields["data"]), before
		}
		before += fields["data"]
	}
}

// description is the committed OpenAPI document.
type description struct {
	Paths map[string]map[string]struct {
		Responses map[string]struct {
			Ref string `json:"$ref"`
		}
	}
	// paths finds the document's path for a request's.
	paths *http.ServeMux

	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

var described = sync.OnceValue(func() *description {
	d := &description{paths: http.NewServeMux(), compiler: jsonschema.NewCompiler()}
	text, _ := schemas.FS.ReadFile("openapi.json")
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil || json.Unmarshal(text, d) != nil || d.compiler.AddResource("urn:openapi", document) != nil {
		panic("openapi.json cannot be read")
	}
	for path := range d.Paths {
		d.paths.Handle(path, http.NotFoundHandler())
	}
	return d
})

// check expects a problem of whatever the document does not have.
func (d *description) check(response *http.Response, body []byte) error {
	segment := strings.NewReplacer("~", "~0", "/", "~1").Replace
	_, path := d.paths.Handler(response.Request)
	method, status := strings.ToLower(response.Request.Method), strconv.Itoa(response.StatusCode)
	at := "#/components/responses/Problem"
	if known, listed := d.Paths[path][method].Responses[status]; known.Ref != "" {
		at = known.Ref
	} else if listed {
		at = "#/paths/" + url.PathEscape(segment(path)) + "/" + method + "/responses/" + status
	} else if response.StatusCode < http.StatusBadRequest {
		return fmt.Errorf("the document has no status %s here", status)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	contentType := response.Header.Get("Content-Type")
	schema, err := d.compiler.Compile("urn:openapi" + at + "/content/" + segment(contentType) + "/schema")
	if err != nil || strings.HasPrefix(contentType, "text/") {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}
