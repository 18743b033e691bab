//go:build real && linux

package ovn_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabrictest"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn/ovntest"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func TestConformanceOnRealOVN(t *testing.T) {
	fabrictest.RunOnEquipment(t, cabling.OVS, func(t *testing.T, rack *cabling.Rack) fabrictest.Equipment {
		site := ovntest.Start(t, rack, ovntest.Gateway1)
		return fabrictest.Equipment{
			Manager: func() fabric.Networks {
				d, err := ovn.New(site.Settings, zap.NewNop())
				require.NoError(t, err)
				return d
			},
			Facts:           site.Facts,
			Reboot:          func() { loseDatabase(site) },
			Damage:          func() { damage(site) },
			DropCachedFlows: site.DropCachedFlows,
			KeepsFlows:      true, IgnoresStaleRenewals: true, FragmentsLackPorts: true,
		}
	})
}

// loseDatabase also restarts the gateway, which alone would need nothing of the manager.
func loseDatabase(site *ovntest.Site) {
	site.Kill(ovntest.Gateway1)
	var ops []ovsdb.Op
	for _, fact := range site.Facts() {
		ops = append(ops, ovsdb.Delete(strings.Fields(fact)[0], ovsdb.EveryRow))
	}
	site.North(func(c *ovsdb.Conn) error { return c.Write(ops...) })
	site.Boot(ovntest.Gateway1)
}

func damage(site *ovntest.Site) {
	none := ovsdb.Set[string]{}
	site.North(func(c *ovsdb.Conn) error {
		return c.Write(
			ovsdb.Update("ACL", ovsdb.Where("action", "drop"), ovsdb.Columns{"action": "allow"}),
			ovsdb.Update("Logical_Switch", ovsdb.EveryRow, ovsdb.Columns{"load_balancer": none, "dns_records": none}),
			ovsdb.Update("Logical_Switch_Port", ovsdb.EveryRow, ovsdb.Columns{"enabled": false}),
			ovsdb.Update("Logical_Router", ovsdb.EveryRow, ovsdb.Columns{"nat": none, "static_routes": none, "external_ids": ovsdb.Map{}}),
			ovsdb.Update("Port_Group", ovsdb.EveryRow, ovsdb.Columns{"ports": none}),
			ovsdb.Delete("DHCP_Options", ovsdb.EveryRow))
	})
}
