package drivers_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

func managers(t *testing.T, text string) ([]fabric.Manager, error) {
	var configured []config.NetworkManager
	require.NoError(t, json.Unmarshal([]byte(text), &configured))
	return drivers.Managers(configured, zap.NewNop())
}

const flatSettings = `"settings": {"leaseFile": "/var/lib/misc/dnsmasq.leases"}`

func TestManagerIsAnIPv4FabricWithTheDriverOfItsName(t *testing.T) {
	built, err := managers(t, `[{"name": "flat", `+flatSettings+`}]`)
	require.NoError(t, err)
	require.Len(t, built, 1)
	assert.Equal(t, fabric.RoleFabric, built[0].Role)
	assert.Equal(t, []string{"ipv4"}, built[0].Capabilities)
	assert.Implements(t, (*fabric.LeaseReader)(nil), built[0].Driver)
}

func TestBadManagerIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`[{"driver": "flat"}]`:                         "networkManagers[0].name: is required",
		`[{"name": "netrs"}]`:                          `networkManagers[0].driver: "netrs" is unknown (there are: flat, `,
		`[{"name": "flat", "role": "spine"}]`:          `networkManagers[0].role: "spine" is unknown`,
		`[{"name": "flat", "capabilities": ["ipv5"]}]`: `networkManagers[0].capabilities: "ipv5" is unknown`,
		`[{"name": "flat", "settings": {"lease": 1}}]`: `networkManagers[0].settings: unknown field "lease"`,

		`[{"name": "flat", "capabilities": ["dpuSupport"]}]`:         `"dpuSupport" is unknown`,
		`[{"name": "flat", ` + flatSettings + `}, {"name": "flat"}]`: `networkManagers[1].name: there is already a manager named "flat"`,
	} {
		_, err := managers(t, text)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadBackendIsNamed(t *testing.T) {
	for want, c := range map[string]config.Driver{
		`backend.driver: "maas" is unknown`:             {Driver: "maas"},
		"backend.settings: url:":                        {Driver: "ironic"},
		"backend.settings: timeout: must be a duration": {Driver: "ironic", Settings: json.RawMessage(`{"timeout": "soon"}`)},
	} {
		_, err := drivers.Backend(c, zap.NewNop())
		assert.ErrorContains(t, err, want)
	}
}
