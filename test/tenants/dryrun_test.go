package tenants

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestAReadersDryRunTellsNothingOfASecretText(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Apply(secret("boot", "k", "right"))
	check := func(u *site.User, o api.Object) events.Outcome {
		data, err := json.Marshal(o)
		require.NoError(t, err)
		outcome, err := u.Client.Check(u.Ctx(), api.KindOf(o), o.Head().Metadata.Name, data)
		if err != nil {
			require.NotEmpty(t, outcome.Errors, err)
		}
		return outcome
	}
	user := site.Instance("web", func(spec *api.InstanceSpec) { spec.NetworkDataSecret = &api.SecretKeyRef{Name: "boot", Key: "k"} })
	assert.Equal(t, events.ResultUnchanged, check(s.User, secret("boot", "k", "right")).Result)
	assert.NotEmpty(t, check(s.User, user).Errors, "a writer is told that the text is no network data")

	for _, tenant := range []string{dev.Tenant, api.Fleet} {
		reader := operatorOf(t, s.Dir).issue("credentials " + tenant + " --read-only").user().For(dev.Tenant)
		assert.Equal(t, check(reader, secret("boot", "k", "wrong")), check(reader, secret("boot", "k", "right")), tenant)
		assert.Equal(t, events.ResultCreated, check(reader, secret("new", "k", "right")).Result, tenant)
		assert.Empty(t, check(reader, user).Errors, tenant)

		const line, right = "PUT /v1/tenants/demo/secrets/boot?dryRun=true", `{"spec": {"data": {"k": "right"}}}`
		granted(t, s, token.Grant{Tenant: tenant, ReadOnly: true}).must(http.StatusForbidden, line, right)
		assert.Contains(t, granted(t, s, token.Grant{Tenant: tenant}).must(http.StatusOK, line, right).body, "unchanged")
	}
}
