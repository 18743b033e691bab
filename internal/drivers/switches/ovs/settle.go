package ovs

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// Open vSwitch forgets a port's MACs when its VLANs change. But it counts the frames in
// its cache of flows a moment later, and may then learn a MAC again, in the old VLAN. It
// would deliver that VLAN's frames for the MAC to the port for five minutes.
//
// So a change also sets unsettledKey in the port's other_config. Removing it has the
// switch forget once more, and has no other effect in the VLAN modes that we use. A call
// that is cut short leaves the key there for the next.
const unsettledKey, unsettledValue = "qinq-ethtype", "802.1q"

// cacheLag is how long Open vSwitch may take to go through its cache, which it keeps small enough for that.
const cacheLag = time.Second

func (p *port) unsettled() bool { return p.OtherConfig[unsettledKey] == unsettledValue }

// markUnsettled sets or removes the key of those of the named ports that exist.
func markUnsettled(names []string, set bool) (ops []ovsdb.Op) {
	for _, name := range names {
		itself := ovsdb.Where("name", name)
		ops = append(ops, ovsdb.Mutate("Port", itself, "other_config", "delete", ovsdb.Set[string]{unsettledKey}))
		if set {
			ops = append(ops, ovsdb.Mutate("Port", itself, "other_config", "insert", ovsdb.Map{unsettledKey: unsettledValue}))
		}
	}
	return ops
}

// settle follows a change of some members that is in force. marked names their ports.
func (s *Switch) settle(ctx context.Context, members, marked []string) error {
	if reconcile.Sleep(ctx, cacheLag); ctx.Err() != nil {
		return ctx.Err()
	}
	return s.session(ctx, func(c *ovsdb.Conn) error {
		return s.change(c, members, ovsdb.Where("name", members[0]), func(ports) ([]ovsdb.Op, error) { return markUnsettled(marked, false), nil })
	})
}
