package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestDiskWithNothingToBootIsNeverReady(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.Networking.LeaseDeadline = api.Duration(50 * time.Millisecond) }})
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailBoot))
	s.Apply(site.Instance("web"))
	site.Await(s.User, "web", func(i *api.Instance) bool {
		require.NotEqual(t, api.PhaseReady, i.Status.Phase)
		return strings.Contains(i.Status.Condition(api.ConditionReady).Message, "Check that the image can boot")
	})
}

func TestEachStartIsReadyOnlyAfterASignOfItsOwn(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	first := s.Up(site.Instance("web")).Status
	second := s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.RestartTrigger = 1 })).Status
	assert.Equal(t, first.Boot.Serial, first.AliveIn)
	assert.Equal(t, second.Boot.Serial, second.AliveIn)
	assert.Greater(t, second.AliveIn, first.AliveIn)
}

func networkDataOf(t *testing.T, s *site.Site, i *api.Instance) (data struct{ Links, Networks, Services json.RawMessage }) {
	var drive struct {
		NetworkData json.RawMessage `json:"network_data"`
	}
	require.NoError(t, json.Unmarshal(s.Show(i.Status.Host.Name).ConfigDrive, &drive))
	require.NoError(t, json.Unmarshal(drive.NetworkData, &data))
	return data
}

func TestTheOnlyPortIsNamedOnTheConfigDriveToo(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	web := s.Up(site.Instance("web"))
	assert.Contains(t, string(networkDataOf(t, s, web).Links), web.Status.NetworkAttachments[0].MAC)
}

func TestResolversOfAStaticSubnetAreWhereverCloudInitLooks(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Apply(site.Named("fixed", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "default", IPv4CIDR: "10.0.200.0/24", DHCP: new(false), DNSServers: []string{"192.0.2.53"}}}))
	web := s.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "fixed"}} }))
	data := networkDataOf(t, s, web)
	var networks []map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(data.Networks, &networks))
	const services = `[{"type": "dns", "address": "192.0.2.53", "search": ["default.internal"]}]`
	assert.JSONEq(t, services, string(data.Services))
	assert.JSONEq(t, services, string(networks[0]["services"]))
	assert.JSONEq(t, `["192.0.2.53"]`, string(networks[0]["dns_nameservers"]))
}
