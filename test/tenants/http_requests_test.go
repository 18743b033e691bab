package tenants

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

const (
	aSecret = `{"spec": {"data": {"k": "v"}}}`
	secrets = "/v1/tenants/demo/secrets"
)

func TestRequestsOverHTTP(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})

	t.Run("each fault has its status and names its field", func(t *testing.T) {
		demo := callerOf(t, s.Tenant)
		demo.must(http.StatusCreated, "PUT "+secrets+"/a", aSecret, "Idempotency-Key: used")
		const post, envelope = "POST /v1/tenants/demo/requests", `{"specversion": "1.0", "source": "me", "id": "bad", "type": `
		for _, c := range []struct {
			line, body, header string
			status             int
			field              string
		}{
			{"PUT " + secrets + "/b", `{"spec": `, "", 400, "data"},
			{"PUT " + secrets + "/b?dryRun=true", `{"spec": `, "", 400, "data"},
			{"PUT " + secrets + "/b?dryrun=true", aSecret, "", 400, "dryrun"},
			{"PUT " + secrets + "/B", aSecret, "", 400, "metadata.name"},
			{"PUT " + secrets + "/b", "", "", 422, "data"},
			{"PUT " + secrets + "/b", `{"spec": {"date": {}}}`, "", 422, "spec.date"},
			{"PUT " + secrets + "/b?dryRun", `{"spec": {"date": {}}}`, "", 422, "spec.date"},
			{"PUT " + secrets + "/b", strings.Repeat(" ", 512<<10) + aSecret, "", 413, ""},
			{"PUT " + secrets + "/b", aSecret, "Idempotency-Key: used", 409, "id"},
			{"PUT " + secrets + "/a", `{"metadata": {"generation": 7}}`, "", 409, "metadata.generation"},
			{"PUT " + secrets + "/a", aSecret, "If-None-Match: *", 412, "metadata.name"},
			{"PUT " + secrets + "/a?dryRun=true", aSecret, "If-None-Match: *", 412, "metadata.name"},
			{"DELETE " + secrets + "/a", "", `If-Match: "1"`, 400, ""},
			{"DELETE " + secrets + "/a?uid=another", "", "", 409, "metadata.uid"},
			{"DELETE " + secrets + "/a", `{"metadata": {"uid": "another"}}`, "", 409, "metadata.uid"},
			{"DELETE " + secrets + "/a?uid=", "", "", 400, "uid"},
			{"DELETE " + secrets + "/a?dryRun=true", "", "", 400, "dryRun"},
			{"DELETE " + secrets + "/a?force=true", "", "", 403, "force"},
			{"DELETE " + secrets + "/b", "", "", 404, "metadata.name"},
			{"PATCH " + secrets, "", "", 405, ""},
			{"GET " + secrets + "/b", "", "", 404, "name"},
			{"GET " + secrets + "?limit=-1", "", "", 400, "limit"},
			{"GET " + secrets + "?continue=x", "", "", 400, "continue"},
			{"GET " + secrets + "?labelSelector=a!=b", "", "", 400, "labelSelector"},
			{"GET /v1/tenants/demo/hosts", "", "", 403, "kind"},
			{"GET /v1/tenants/demo/secret", "", "", 404, ""},
			{"GET /metrics", "", "", 404, ""},
			{"POST /", "", "", 405, ""},
			{"GET /v1/tenants/demo/events?kind=secrets", "", "", 400, "kind"},
			{"GET /v1/whoami", "", "Authorization: Bearer guess", 401, ""},
			{post, "not JSON", "", 400, ""},
			{post, envelope + `"io.metalbus.secret.requested"}`, "", 400, "subject"},
			{post, envelope + `"io.metalbus.sekret.requested", "subject": "b"}`, "", 400, "type"},
			{post, envelope + `"io.metalbus.secret.ready", "subject": "b"}`, "", 422, "type"},
			{"POST " + secrets + "/a", envelope + `"io.metalbus.secret.deletion-requested", "subject": "b"}`, "", 400, "subject"},
			{post, aSecret, "ce-id: 50%", 400, "id"},
			{post, aSecret, "ce-id: a%0D%0ANats-Rollup:%20all", 400, "id"},
		} {
			got := demo.must(c.status, c.line, c.body, strings.FieldsFunc(c.header, func(r rune) bool { return r == '\n' })...)
			problem := decode[events.Problem](t, got.body)
			assert.Equal(t, c.status, problem.Status)
			assert.Equal(t, c.field, problem.Errors[0].Field, "%s: %s", c.line, got.body)
		}
		assert.Nil(t, site.Get[*api.Secret](s.User, "a").Metadata.Deletion)
		assert.Contains(t, demo.must(400, "PUT "+secrets+"/b", "spec: {data: {k: v}}").body, "YAML")
		assert.Contains(t, demo.must(405, "POST "+secrets, aSecret).body, "use PUT")
	})

	t.Run("the CloudEvents SDK is understood in both modes", func(t *testing.T) {
		demo := callerOf(t, s.Tenant)
		for name, mode := range map[string]func(context.Context) context.Context{"binary": binding.WithForceBinary, "structured": binding.WithForceStructured} {
			sent := event.New()
			sent.SetID(name)
			sent.SetSource("sdk")
			sent.SetType("io.metalbus.secret.requested")
			sent.SetSubject(name)
			require.NoError(t, sent.SetData(event.ApplicationJSON, []byte(aSecret)))
			request, err := cehttp.NewHTTPRequestFromEvent(mode(t.Context()), demo.url+"/v1/tenants/demo/requests", sent)
			require.NoError(t, err)
			request.Header.Set("Authorization", "Bearer "+demo.token)
			response, err := demo.client.Do(request)
			require.NoError(t, err)
			outcome, err := cehttp.NewEventFromHTTPResponse(response)
			response.Body.Close()
			require.NoError(t, err)
			assert.Equal(t, []string{events.TypeAccepted, name}, []string{outcome.Type(), outcome.Subject()})
			assert.Equal(t, secrets+"/"+name, response.Header.Get("Location"))
		}
	})

	t.Run("a repeat has no effect, whichever path brought the first", func(t *testing.T) {
		demo := callerOf(t, s.Tenant)
		first, err := s.Client.ApplyJSON(s.Ctx(), api.KindOf(&api.Secret{}), "once", []byte(aSecret), client.WithSource("me"), client.WithID("1 of 1"))
		require.NoError(t, err)
		s.Down(site.Named("once", &api.Secret{}))
		binary := []string{"ce-specversion: 1.0", "ce-source: me", "ce-id: 1%20of%201", "ce-type: io.metalbus.secret.requested"}
		for _, path := range []string{secrets + "/once", "/v1/tenants/demo/requests/secret/once"} {
			again := decode[events.Event](t, demo.must(http.StatusCreated, "POST "+path, aSecret, binary...).body)
			assert.Equal(t, first, decode[events.Outcome](t, string(again.Data)))
			demo.must(http.StatusConflict, "POST "+path, `{"spec": {"data": {"k": "other"}}}`, binary...)
		}
		demo.must(http.StatusNotFound, "GET "+secrets+"/once", "")

		made := decode[api.Secret](t, demo.must(http.StatusCreated, "PUT "+secrets+"/keyed", aSecret, "Idempotency-Key: k", "If-None-Match: *").body)
		s.Down(&made)
		demo.must(http.StatusCreated, "PUT "+secrets+"/half", aSecret, "Idempotency-Key: 50%")
		s.Apply(secret("keyed", "k", "a successor's"))
		late := decode[api.Secret](t, demo.must(http.StatusCreated, "PUT "+secrets+"/keyed", aSecret, "Idempotency-Key: k", "If-None-Match: *").body)
		assert.Equal(t, []any{made.Metadata.UID, api.PhaseDeleted}, []any{late.Metadata.UID, late.Status.Phase})
		assert.EqualValues(t, 1, site.Get[*api.Secret](s.User, "keyed").Metadata.Generation)
	})

	t.Run("events carry the trace, and the operator can force and cordon", func(t *testing.T) {
		const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		operator := callerOf(t, s.Operator)
		operator.must(http.StatusCreated, "PUT "+secrets+"/traced", "\ufeff"+aSecret+"\r\n", "traceparent: "+trace, "Nats-Expected-Stream: another")
		assert.Equal(t, trace, operator.follow("/v1/events?name=traced").next().TraceParent)
		forced := decode[api.Secret](t, operator.must(http.StatusOK, "DELETE "+secrets+"/traced?force=true", "").body)
		assert.NotZero(t, forced.Metadata.Deletion.ForcedAt)

		const host = "/v1/tenants/fleet/hosts/host-1"
		operator.must(http.StatusOK, "PUT "+host, `{"metadata": {"labels": {"rack": "a"}}}`)
		cordoned := decode[api.Host](t, operator.must(http.StatusOK, "POST "+host+"/cordon", "").body)
		assert.Equal(t, []any{new(true), "a"}, []any{cordoned.Spec.Cordoned, cordoned.Metadata.Labels["rack"]})
		assert.Contains(t, operator.must(http.StatusConflict, "POST "+host+"/recover", "").body, "not quarantined")
		assert.NotEqual(t, new(true), decode[api.Host](t, operator.must(http.StatusOK, "POST "+host+"/uncordon", "").body).Spec.Cordoned)
		operator.must(http.StatusNotFound, "GET /v1/tenants/nobody/instances", "")
	})

	t.Run("a list is paged and by label", func(t *testing.T) {
		demo := callerOf(t, s.Tenant)
		for i := range 7 {
			demo.must(http.StatusCreated, fmt.Sprintf("PUT %s/n%d", secrets, 6-i), fmt.Sprintf(`{"metadata": {"labels": {"odd": "%t"}}, %s`, i%2 == 1, aSecret[1:]))
		}
		var pages [][]string
		for page := (events.Page{}); len(pages) == 0 || page.Continue != ""; {
			page = decode[events.Page](t, demo.must(http.StatusOK, "GET "+secrets+"?limit=3&labelSelector=odd%3Dfalse&continue="+page.Continue, "").body)
			var names []string
			for _, item := range page.Items {
				names = append(names, decode[api.Secret](t, string(item)).Metadata.Name)
			}
			pages = append(pages, names)
		}
		assert.Equal(t, [][]string{{"n0", "n2", "n4"}, {"n6"}}, pages)
	})
}

func TestWithoutTheLeaseRequestsAreStoredAndAnsweredHonestly(t *testing.T) {
	t.Parallel()
	certs := t.TempDir()
	require.NoError(t, install.Renew(certs, []string{"127.0.0.1"}))
	s := site.Start(t, dev.Options{Hosts: 1, Without: []string{service.API}, Configure: func(c *config.Config) {
		c.API.RequestBytes, c.API.HTTP.Wait = 32<<10, api.Duration(time.Millisecond)
		c.API.HTTP.TLSCertFile, c.API.HTTP.TLSKeyFile = filepath.Join(certs, install.CertFile), filepath.Join(certs, install.CertKeyFile)
	}})
	ca, err := os.ReadFile(filepath.Join(certs, install.CAFile))
	require.NoError(t, err)
	standby, trusted := callerOf(t, s.Tenant), x509.NewCertPool()
	trusted.AppendCertsFromPEM(ca)
	transport := standby.client.Transport.(*http.Transport)
	transport.TLSClientConfig, transport.ForceAttemptHTTP2 = &tls.Config{RootCAs: trusted}, true

	assert.NotEmpty(t, standby.must(http.StatusServiceUnavailable, "GET "+secrets, "").header.Get("Retry-After"))
	outcome := standby.must(http.StatusAccepted, "PUT "+secrets+"/early", aSecret).header.Get("Location")
	standby.must(http.StatusTooManyRequests, "PUT "+secrets+"/large", `{"spec": {"data": {"k": "`+strings.Repeat("x", 32<<10)+`"}}}`)

	s.Serve(service.API)
	site.Await(s.User, "early", site.In[*api.Secret](api.PhaseReady))
	stream := standby.follow("/v1/tenants/demo/events?name=later")
	s.Apply(secret("later", "k", "v"))
	assert.Equal(t, events.Created, stream.next().What())
	assert.Contains(t, standby.must(http.StatusOK, "GET "+outcome, "").body, events.TypeAccepted)
	standby.must(http.StatusNotFound, "GET "+secrets+"/large", "")
}

func TestBothPathsShareTheTenantsRates(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) {
		c.API.Queries, c.API.HTTP.Streams = config.Rate{PerSecond: 1, Burst: 1}, 1
	}})
	demo := callerOf(t, s.Tenant)
	stream := demo.follow("/v1/tenants/demo/events?name=none")
	assert.Contains(t, demo.must(http.StatusTooManyRequests, "GET /v1/tenants/demo/events", "").body, "streams")
	callerOf(t, s.Operator).must(http.StatusOK, "GET /v1/events", "")
	require.NoError(t, stream.Close())
	require.Eventually(t, func() bool { return demo.call("GET /v1/tenants/demo/events?name=none", "").status == http.StatusOK }, site.Patience, 10*time.Millisecond)

	// Each round asks for more turns than come within a query's timeout.
	conn := s.Client.Conn()
	require.Eventually(t, func() bool {
		for range 100 {
			assert.NoError(t, conn.PublishRequest(events.QuerySubject(dev.Tenant, events.QueryCapacity), conn.NewInbox(), nil))
		}
		assert.NoError(t, conn.Flush())
		return demo.call("GET "+secrets, "").status == http.StatusTooManyRequests
	}, site.Patience, 10*time.Millisecond)

	// The operator's queries about the tenant are not among them.
	for range 5 {
		callerOf(t, s.Operator).must(http.StatusOK, "GET "+secrets, "")
		answer, err := s.Admin.Client.Conn().Request(events.QuerySubject(dev.Tenant, events.QueryCapacity), nil, site.Patience)
		require.NoError(t, err)
		assert.NotContains(t, string(answer.Data), "error")
	}
}
