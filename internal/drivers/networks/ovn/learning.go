package ovn

import (
	"context"
	"strconv"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// learnKey is the option of a localnet port that has OVN learn MACs, which only Probe needs.
const learnKey = "localnet_learn_fdb"

// maxMACs is how many MACs a subnet may have taught OVN. Each costs a row of the
// southbound database and flows on the gateways, which all tenants share.
const maxMACs = 4096

// rationLearning turns learning off for the subnets that are over maxMACs, and on again
// once OVN has forgotten enough. OVN has no limit of its own, and learns before any ACL.
func (d *Driver) rationLearning(ctx context.Context) error {
	south, err := d.site.south.transact(ctx,
		ovsdb.Select("FDB", ovsdb.EveryRow, "dp_key", "mac"), ovsdb.Select("Datapath_Binding", ovsdb.EveryRow, "tunnel_key", "external_ids"))
	if err != nil {
		return err
	}
	byKey, bySwitch := map[int]int{}, map[string]int{}
	for _, mac := range south[0] {
		byKey[mac.DatapathKey]++
	}
	for _, datapath := range south[1] {
		bySwitch[datapath.ExternalIDs["name"]] = byKey[datapath.TunnelKey]
	}
	return d.site.north.session(ctx, func(c *ovsdb.Conn) error {
		ports, err := transact(c, selectKind(switchPorts, "subnet", "options"))
		if err != nil {
			return err
		}
		for _, port := range ports[0] {
			id := stampOf(port).id
			macs := bySwitch[subnetSwitch(id).name]
			want := strconv.FormatBool(macs <= maxMACs)
			if now := port.Options[learnKey]; now == "" || now == want {
				continue
			}
			d.log.Warn("a subnet has crossed its limit of MACs, and gives no sign of life while it is over",
				zap.String("subnet", id), zap.Int("macs", macs), zap.Int("limit", maxMACs))
			port.Options[learnKey] = want
			if err := c.Write(ovsdb.Update(switchPorts.name, ovsdb.Where("_uuid", port.UUID), ovsdb.Columns{"options": port.Options})); err != nil {
				return err
			}
		}
		return nil
	})
}
