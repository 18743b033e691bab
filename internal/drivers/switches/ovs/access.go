package ovs

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// The keys of external_ids that make a stamp. A tagged subnet's ends in its VLAN.
const (
	hostKey   = "metalbus-host"
	subnetKey = "metalbus-subnet"
	taggedKey = "metalbus-subnet-"
)

func readStamp(ids ovsdb.Map) fabric.SwitchPort {
	stamp := fabric.SwitchPort{HostID: ids[hostKey], SubnetID: ids[subnetKey]}
	for key, subnetID := range ids {
		number, ours := strings.CutPrefix(key, taggedKey)
		if vlan, err := strconv.Atoi(number); ours && err == nil {
			if stamp.TaggedSubnets == nil {
				stamp.TaggedSubnets = map[int]string{}
			}
			stamp.TaggedSubnets[vlan] = subnetID
		}
	}
	return stamp
}

// withoutStamp keeps the keys that are not ours.
func withoutStamp(ids ovsdb.Map) ovsdb.Map {
	kept := ovsdb.Map{}
	for key, value := range ids {
		if key != hostKey && key != subnetKey && !strings.HasPrefix(key, taggedKey) {
			kept[key] = value
		}
	}
	return kept
}

// access is what a Port row is to say.
type access struct {
	vlan             int
	tagged           map[int]string
	protected        bool
	subnetID, hostID string
	// primary is the first member of an LACP bond.
	primary string
}

// applied gives a row as it is to be.
func (a access) applied(r row) row {
	r.Protected, r.Tag, r.Trunks = a.protected, ovsdb.Set[int]{a.vlan}, slices.Sorted(maps.Keys(a.tagged))
	switch {
	case len(a.tagged) == 0: // In the other modes, no trunks would mean every VLAN.
		r.Mode = ovsdb.Set[string]{"access"}
	case a.vlan == 0:
		r.Mode, r.Tag = ovsdb.Set[string]{"trunk"}, nil
	default:
		r.Mode = ovsdb.Set[string]{"native-untagged"}
	}
	r.ExternalIDs = withoutStamp(r.ExternalIDs)
	for key, value := range map[string]string{hostKey: a.hostID, subnetKey: a.subnetID} {
		if value != "" {
			r.ExternalIDs[key] = value
		}
	}
	for vlan, subnetID := range a.tagged {
		r.ExternalIDs[taggedKey+strconv.Itoa(vlan)] = subnetID
	}
	r.LACP, r.BondMode = nil, nil
	if a.primary != "" {
		config := ovsdb.Map{}
		maps.Copy(config, r.OtherConfig)
		// A system that knows of no bond, such as a rescue system, gets by on the first port.
		maps.Copy(config, ovsdb.Map{"lacp-time": "fast", "lacp-fallback-ab": "true", "bond-primary": a.primary})
		r.LACP, r.BondMode, r.OtherConfig = ovsdb.Set[string]{"active"}, ovsdb.Set[string]{"balance-tcp"}, config
	}
	return r
}

// settable gives the columns that applied may change.
func settable(r row) ovsdb.Columns {
	return ovsdb.Columns{
		"vlan_mode": r.Mode, "tag": r.Tag, "trunks": r.Trunks, "protected": r.Protected,
		"lacp": r.LACP, "bond_mode": r.BondMode, "external_ids": r.ExternalIDs, "other_config": r.OtherConfig,
	}
}

// update is empty if the port is right.
func (a access) update(p *port) []ovsdb.Op {
	want := a.applied(p.row)
	if slices.Equal(p.Mode, want.Mode) && slices.Equal(p.Tag, want.Tag) && slices.Equal(p.Trunks, want.Trunks) &&
		p.Protected == want.Protected && slices.Equal(p.LACP, want.LACP) && slices.Equal(p.BondMode, want.BondMode) &&
		maps.Equal(p.ExternalIDs, want.ExternalIDs) && maps.Equal(p.OtherConfig, want.OtherConfig) {
		return nil
	}
	return []ovsdb.Op{ovsdb.Unchanged("Port", p.UUID, p.Version), ovsdb.Update("Port", ovsdb.Where("_uuid", p.UUID), settable(want))}
}

// create gives the columns of a new port, which has what the site had set in from.
func (a access) create(name string, from row, members ...ovsdb.UUID) ovsdb.Columns {
	columns := settable(a.applied(from))
	columns["name"], columns["interfaces"], columns["qos"] = name, ovsdb.Set[ovsdb.UUID](members), from.QoS
	return columns
}
