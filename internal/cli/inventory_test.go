package cli

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const templateText = "{{ 6 * 7 }} {% if true %}x{% endif %}"

// addressedInstances has web-1 with an address in each tenant, and one instance that has none yet.
func addressedInstances(t *testing.T) (demo, operator console) {
	server, demo, operator := newConsoles(t)
	demo.ok("apply -f -", withUserData("web-1"), instanceYAML("waiting"))
	operator.ok("apply --tenant acme -f -", instanceYAML("web-1"))
	for _, tenant := range []string{"demo", "acme"} {
		logtest.Edit(t, server.Log, tenant, "web-1", func(i *api.Instance) {
			i.Metadata.Labels["example.com/role"], i.Metadata.Annotations = "a-b", map[string]string{"note": templateText}
			i.Spec.HostType, i.Status.PrimaryAddress, i.Status.ExternalAddress = templateText, "192.0.2.2", "198.51.100.7"
		})
	}
	return demo, operator
}

func TestInventoryHasEachInstanceWithAnAddressUnderANameOfItsOwn(t *testing.T) {
	demo, operator := addressedInstances(t)
	var inventory map[string]struct {
		Hosts    []string
		Hostvars map[string]any
	}
	require.NoError(t, json.Unmarshal([]byte(operator.ok("inventory --list")), &inventory))
	assert.Equal(t, []string{"web-1.acme", "web-1.demo"}, slices.Sorted(maps.Keys(inventory["_meta"].Hostvars)))
	assert.Equal(t, []string{"web-1.demo"}, inventory["tenant_demo"].Hosts)
	assert.Len(t, inventory["label_example_com_role_a_b"].Hosts, 2)

	address := func(c console, line string) string {
		var variables struct {
			Host literal `json:"ansible_host"`
		}
		require.NoError(t, json.Unmarshal([]byte(c.ok("inventory --host "+line)), &variables))
		return variables.Host.Text
	}
	assert.Equal(t, "198.51.100.7", address(demo, "web-1"))
	assert.Equal(t, "192.0.2.2", address(demo, "web-1 --private"))
	assert.Empty(t, address(demo, "web-1 -l tier=db"))

	settings, err := client.LoadContext(demo.context)
	require.NoError(t, err)
	settings.Simulated = true
	data, err := json.Marshal(settings)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(demo.context, data, 0o600))
	assert.Equal(t, nowhere, address(demo, "web-1"))
}
