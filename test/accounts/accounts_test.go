// Package accounts tries the audit trail and usage on whole installations.
package accounts

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/invariants"
	"github.com/metalbus/metalbus/test/site"
)

// metalbus runs a command as the operator.
func metalbus(t *testing.T, s *site.Site, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	cmd := cli.Command()
	cmd.SetArgs(append(args, "--context", filepath.Join(s.Dir, "operator.json")))
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	require.NoError(t, cmd.ExecuteContext(s.Ctx()))
	return out.String()
}

func TestThreeCommandsSayWhoHadAHostWhoDeletedAndWhatProvesTheWipe(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Without: []string{service.Accounting}})
	web := s.Up(site.Instance("web"))
	host, thatDay := web.Status.Host.Name, time.Now()
	s.Down(web)
	deleter := s.History(web)[slices.IndexFunc(s.History(web), func(e events.Event) bool { return e.What() == events.Deleting })]
	s.Up(site.Instance("next"))
	_, err := s.Daemon.Log.Purge(s.Ctx(), time.Now())
	require.NoError(t, err)
	require.Empty(t, s.History(web))
	s.Serve(service.Accounting)
	s.Usage() // it waits for the service

	had := metalbus(t, s, "audit", "--host", host, "--type", "host.claimed", "--since", thatDay.Format(time.RFC3339Nano), "--until", thatDay.Add(time.Nanosecond).Format(time.RFC3339Nano))
	assert.Regexp(t, `^\S+ \S+  host.claimed +demo/web on `+host+` .*\n$`, had)
	require.Regexp(t, "^demo/", deleter.AuthID)
	assert.Regexp(t, `^\S+ \S+  instance.deleting +demo/web on `+host+` +`+deleter.AuthID+`\n$`, metalbus(t, s, "audit", "instance", "web", "--type", "instance.deleting"))
	var wipe events.AuditEntry
	require.NoError(t, json.Unmarshal([]byte(metalbus(t, s, "audit", "instance", "web", "--type", "host.wiped", "-o", "json")), &wipe))
	assert.Equal(t, web.Metadata.UID, wipe.Wipe.Owner.UID)
	assert.Contains(t, wipe.Wipe.Steps, "deploy.erase_devices")
	assert.Contains(t, metalbus(t, s, "audit", "--verify"), "are whole")

	rows, err := csv.NewReader(strings.NewReader(metalbus(t, s, "usage", "--from", "2020-01", "-o", "csv"))).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 3)
	assert.Equal(t, []string{"name", "next", "web"}, []string{rows[0][6], rows[1][6], rows[2][6]})
	assert.Regexp(t, `demo +instance +small +0\.\d+ +-\n$`, metalbus(t, s, "usage", "--from", "2020-01"))
}

func TestInvariantElevenCatchesAWrongTrailOrBill(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Down(s.Up(site.Instance("first")))
	s.Up(site.Instance("second"))
	e := site.Gather(t, s.Daemon.Bus.JS, s.Config, s.Rack.URL)
	right := s.Admin.Accounts()
	e.Accounts, e.Later = right, nil
	require.NoError(t, invariants.Check(e))
	caught := func(what string, wrong invariants.Accounts) {
		e.Accounts = &wrong
		assert.ErrorContains(t, invariants.Check(e), "invariant 11", what)
	}
	for _, lost := range []string{events.AuditHostClaimed, events.AuditHostWiped, events.AuditHostReleased, events.AuditUsageStarted, events.AuditUsageStopped, "instance.created"} {
		wrong := *right
		wrong.Trail = slices.DeleteFunc(slices.Clone(right.Trail), func(e events.AuditEntry) bool { return e.Type == lost && e.Name == "first" })
		caught(lost, wrong)
	}
	wrong := *right
	wrong.Usage.Lines = slices.Clone(right.Usage.Lines)
	wrong.Usage.Lines[0].Hours += 0.001
	caught("a longer bill", wrong)
}

func TestATenantReadsNeitherAnothersPartNorThatOfItsEarlierNamesake(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	s.Up(site.Instance("theirs"))
	acme, tenant := s.Admin.For("acme"), site.Named("acme", &api.Tenant{})
	s.Admin.Reach(s.Admin.Apply(tenant))
	acme.Down(acme.Up(site.Instance("earlier")))
	s.Admin.Down(tenant)
	s.Admin.Reach(s.Admin.Apply(tenant))
	acme.Up(site.Instance("later"))

	seen, err := json.Marshal([]any{acme.Audit(events.AuditFilter{}), acme.Usage()})
	require.NoError(t, err)
	assert.Contains(t, string(seen), `"later"`)
	assert.NotRegexp(t, `theirs|earlier`, string(seen))
	_, err = acme.Client.Usage(s.Ctx(), events.UsagePeriod{From: time.Unix(1, 0), Tenant: dev.Tenant})
	assert.True(t, client.HasCode(err, events.CodeForbidden), "%v", err)
	_, err = acme.Client.VerifyAudit(s.Ctx(), "")
	assert.True(t, client.HasCode(err, events.CodeForbidden), "%v", err)
	assert.Len(t, s.Admin.Usage().Totals, 3, "the operator bills the two of one name apart")
}

func TestPastItsAuditBudgetATenantCanOnlyDelete(t *testing.T) {
	t.Parallel()
	for name, without := range map[string][]string{"counted by accounting": nil, "while accounting is down": {service.Accounting}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := site.Start(t, dev.Options{Hosts: 1, Without: without})
			web := site.Instance("web")
			s.Up(web)
			s.Admin.Apply(site.Named(dev.Tenant, &api.Tenant{Spec: api.TenantSpec{AuditBytes: 16 << 10}}))
			var err error
			for n := 0; err == nil; n++ {
				require.Less(t, n, 500)
				web.Metadata.Labels = map[string]string{"n": fmt.Sprint(n)}
				_, err = s.Client.Apply(s.Ctx(), web)
			}
			assert.True(t, client.HasCode(err, events.CodeQuotaExceeded), "%v", err)
			s.Down(web)
			refused := s.Admin.Audit(events.AuditFilter{Type: events.AuditRequestRefused})
			require.Len(t, refused, 1)
			assert.Equal(t, []string{"web", "data: QuotaExceeded"}, []string{refused[0].Name, refused[0].Message})
			s.Admin.Apply(site.Named(dev.Tenant, &api.Tenant{}))
			s.Apply(web)
		})
	}
}

func TestAFullAuditBudgetCostsATenantNoDiskAndNoWayIn(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	web := site.Instance("web", func(spec *api.InstanceSpec) { spec.ExpiresAt = new(time.Now().Add(2 * time.Hour)) })
	pool := site.Named("pool", &api.InstancePool{Spec: api.InstancePoolSpec{
		HostSets: []api.HostSet{{HostType: web.Spec.HostType, Replicas: 1}}, Instance: api.InstanceSpec{Template: "noop"},
	}})
	s.Up(web)
	s.Apply(pool)
	s.Admin.Apply(site.Named(dev.Tenant, &api.Tenant{Spec: api.TenantSpec{AuditBytes: 32 << 10}}))
	var err error
	for n := 0; err == nil; n++ {
		require.Less(t, n, 500)
		web.Metadata.Labels = map[string]string{"n": fmt.Sprint(n, strings.Repeat("x", 50))}
		_, err = s.Client.Apply(s.Ctx(), web)
	}
	require.True(t, client.HasCode(err, events.CodeQuotaExceeded), "%v", err)

	web.Spec.ExpiresAt = new(web.Spec.ExpiresAt.Add(time.Hour))
	s.Apply(web)
	web.Spec.ExpiresAt, pool.Spec.HostSets[0].Replicas = nil, 0
	s.Apply(web)
	s.Apply(pool)
	s.Apply(site.Named("successor", &api.Member{Spec: api.MemberSpec{Role: api.RoleAdmin}}))
}

func TestTheTrailAndUsageOverHTTP(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	web := site.Instance("web", func(spec *api.InstanceSpec) { spec.AutoExternalIP = true })
	web.Metadata.Labels = map[string]string{"team": "red"}
	s.Up(web)
	site.Await(s.User, "web", func(i *api.Instance) bool { return i.Status.ExternalAddress != "" })
	s.Usage()
	get := func(token, path string, status int) string {
		request, err := http.NewRequestWithContext(s.Ctx(), http.MethodGet, s.Daemon.APIURL+path, nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, status, response.StatusCode, "%s: %s", path, body)
		return string(body)
	}
	operator, tenant := s.Operator.Token, s.Tenant.Token
	assert.Regexp(t, `(?s)demo,\S+,externalip,.*demo,\S+,instance,small,\S+,web,.*team=red\n$`, get(tenant, "/v1/tenants/demo/usage?from=2020-01&format=csv", http.StatusOK))
	assert.Contains(t, get(operator, "/v1/usage?from=2020-01&totalsOnly", http.StatusOK), `"lines":[]`)
	assert.Contains(t, get(operator, "/v1/audit?limit=1", http.StatusOK), `"continue"`)
	assert.Equal(t, 3, strings.Count(get(operator, "/v1/audit?name=web&kind=instance&limit=1&format=jsonl", http.StatusOK), "\n"), "created, claimed and started")
	assert.Regexp(t, `^number,time,.*\n\d+,\S+,instance.created,demo,.*\n$`, get(operator, "/v1/tenants/demo/audit?type=instance&format=csv", http.StatusOK))
	assert.Contains(t, get(operator, "/v1/audit/verification", http.StatusOK), `"problems":[]`)
	get(tenant, "/v1/audit", http.StatusForbidden)
	get(tenant, "/v1/usage?from=2020-01", http.StatusForbidden)
	for path, field := range map[string]string{
		"/v1/usage": "from", "/v1/usage?from=March": "from", "/v1/usage?from=2020-02&to=2020-01": "to", "/v1/audit?format=xml": "format",
		"/v1/audit?continue=x": "continue", "/v1/audit?tenant=A.B": "tenant", "/v1/audit/verification?expect=x": "expect",
	} {
		assert.Contains(t, get(operator, path, http.StatusBadRequest), field+`"`)
	}
}
