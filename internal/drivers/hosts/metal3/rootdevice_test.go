package metal3

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestARootDeviceReplacesAllTheHostsHintsUntilTheRelease(t *testing.T) {
	const disks = `{"spec": {"rootDeviceHints": {"deviceName": "/dev/sda", "vendor": "Acme", "minSizeGigabytes": 9}}, "status": {"hardware": {"storage": [
		{"name": "/dev/sda", "serialNumber": "A", "sizeBytes": 100000000000}, {"name": "/dev/sdb", "serialNumber": "B", "sizeBytes": 900000000000}]}}}`
	const running = `{"spec": {"image": {"url": "a"}}, "status": {"provisioning": {"state": "provisioned", "image": {"url": "a"}}}}`
	h := hostWith(t, disks)
	found, draft := hardwareOf(h, nil), newDraft(h, Accept{})
	draft.pinRoot(found)
	require.Equal(t, new("Acme"), draft.spec.RootHints.Vendor)
	require.ErrorContains(t, draft.chooseRoot(api.RootDevice{Serial: "C"}, found), "none of the host's disks")

	require.NoError(t, draft.chooseRoot(api.RootDevice{Name: "/dev/sdb"}, found))
	require.Equal(t, &rootHints{Serial: new("B")}, draft.spec.RootHints)
	require.Contains(t, string(draft.patch()), `"vendor":null`)

	draft.host = hostWith(t, disks, running)
	require.NoError(t, draft.chooseRoot(api.RootDevice{Name: "/dev/sdb"}, &hardware{}))
	require.NoError(t, draft.reinstallRefusal())
	require.Equal(t, &rootHints{Serial: new("B")}, draft.spec.RootHints)

	draft.restoreRoot()
	require.Equal(t, h.Spec.RootHints, draft.spec.RootHints)

	require.ErrorContains(t, newDraft(draft.host, Accept{}).chooseRoot(api.RootDevice{Name: "/dev/sdb"}, found), "could overwrite another")
}
