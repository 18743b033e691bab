package site

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3/metal3test"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovnk/ovnktest"
	"github.com/metalbus/metalbus/pkg/api"
)

// Driver names a driver with its settings.
func Driver(t testing.TB, name string, settings any) config.Driver {
	encoded, err := json.Marshal(settings)
	require.NoError(t, err)
	return config.Driver{Driver: name, Settings: encoded}
}

// Metal3 is the back end for all of a cluster's hosts, with only the documented rights.
func Metal3(t testing.TB, cluster *metal3test.Cluster, accept metal3.Accept) config.Driver {
	return Driver(t, "metal3", metal3.Settings{KubeconfigFile: cluster.Restricted(), Hosts: metal3.Filter{All: true}, Accept: accept})
}

// OVN is a cluster's k8s manager.
func OVN(t testing.TB, name string, cluster *ovnktest.Cluster) config.NetworkManager {
	return config.NetworkManager{Name: name, Role: "k8s", Driver: Driver(t, "ovn-kubernetes", cluster.Settings)}
}

// UseJobs leaves the rack's network to playbooks, which simplays.Install adds,
// and offers the template raid, which the job unraid undoes.
func UseJobs(c *config.Config, awx *awxtest.Server) {
	awx.Add(awxtest.Usable("raid", awxtest.Confirm))
	awx.Add(awxtest.Usable("unraid", awxtest.Confirm))
	c.Jobs = awx.Config()
	c.NetworkManagers[0].Driver = config.Driver{Driver: "jobs", Settings: json.RawMessage(`{"vlans": {"first": 100, "last": 199}, "leaseInterval": "20ms"}`)}
	c.Networking.LeasePollInterval = api.Duration(20 * time.Millisecond)
	c.Provisioning.Templates = []config.Template{{Name: "raid", Job: "raid", DeleteJob: "unraid"}}
}
