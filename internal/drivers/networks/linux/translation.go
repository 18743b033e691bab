//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// translation is one external address of a network.
type translation struct {
	id, network string
	// target is not valid for the NAT gateway.
	external, target netip.Addr
	// settled is true once no connection of an earlier target can be left.
	settled bool
}

// stamp is the comment on the external address.
func (t *translation) stamp() string {
	if !t.target.IsValid() {
		return t.id
	}
	return t.id + " " + t.target.String()
}

func parseTranslation(networkID string, e nft.Element) (*translation, bool) {
	id, target, _ := strings.Cut(e.Comment, " ")
	t := &translation{id: id, network: networkID}
	t.external, _ = netip.AddrFromSlice(e.Key)
	return t, t.target.UnmarshalText([]byte(target)) == nil && id != ""
}

// entrance holds the stamp and what lets connections in.
func (t *translation) entrance() nft.Part {
	part := nft.Part{Table: inet.table, Elements: []nft.Element{{Set: setExternal, Key: t.external.AsSlice(), Comment: t.stamp()}}}
	if t.target.IsValid() {
		part.Elements = append(part.Elements, nft.Element{Set: setInbound, Key: t.external.AsSlice(), Value: t.target.AsSlice()})
	}
	return part
}

// exit gives the target's connections, or the whole network's, their source.
func (t *translation) exit() nft.Part {
	element := nft.Element{Set: setNATGateway, Key: nft.Name(outsideLink), Value: t.external.AsSlice()}
	if t.target.IsValid() {
		element.Set, element.Key = setOutbound, t.target.AsSlice()
	}
	return nft.Part{Table: inet.table, Elements: []nft.Element{element}}
}

// lowest picks, among the translations of one target, that which gives it its
// source. The choice does not depend on the order of calls.
func lowest(translations []*translation) *translation {
	return slices.MinFunc(translations, func(a, b *translation) int { return a.external.Compare(b.external) })
}

// stale matches connections that use the external address for another target.
func (t *translation) stale(f *netlink.ConntrackFlow) bool {
	external, target := net.IP(t.external.AsSlice()), net.IP(t.target.AsSlice())
	cameIn := external.Equal(f.Forward.DstIP) && !external.Equal(f.Reverse.SrcIP)
	wentOut := external.Equal(f.Reverse.DstIP) && !external.Equal(f.Forward.SrcIP)
	return cameIn && !target.Equal(f.Reverse.SrcIP) || wentOut && t.target.IsValid() && !target.Equal(f.Forward.SrcIP)
}

// EnsureTranslation implements fabric.Translations.
func (d *Driver) EnsureTranslation(ctx context.Context, want fabric.Translation) error {
	return d.call(ctx, "translate "+want.External.String(), func() error {
		if err := d.settings.checkTranslation(want); err != nil {
			return err
		}
		return d.locked(func() error { return d.ensureTranslation(want) })
	})
}

func (d *Driver) ensureTranslation(want fabric.Translation) error {
	// What the ID did before ends first, whether or not the rest succeeds.
	t := d.translations[want.ID]
	if t != nil && (t.network != want.Network.ID || t.external != want.External || t.target != want.Target) {
		if err := d.withdraw(t); err != nil {
			return err
		}
		t = nil
	}
	if err := errors.Join(d.checkFree(want), d.checkOutside(netip.PrefixFrom(want.External, 32))); err != nil {
		return err
	}
	n, err := d.ensureNetwork(want.Network)
	if err != nil {
		return err
	}
	if t == nil {
		t = &translation{id: want.ID, network: n.id, external: want.External, target: want.Target}
		d.addTranslation(t)
	}
	if err := nft.Ensure(n.ns, t.entrance(), lowest(n.byTarget[t.target]).exit()); err != nil {
		return err
	}
	if !t.settled {
		if err := n.forget(inet, t.stale); err != nil {
			return err
		}
		t.settled = true
	}
	transit, _, err := d.ensureTransit(n, want.Network)
	if err != nil {
		return err
	}
	return d.route(t.external, transit)
}

func (d *Driver) checkFree(want fabric.Translation) error {
	if other := d.externals[want.External]; other != nil && other.id != want.ID {
		return fmt.Errorf("the address is held by translation %s, in network %s", other.id, other.network)
	}
	if n := d.networks[want.Network.ID]; n != nil && !want.Target.IsValid() {
		if others := n.byTarget[netip.Addr{}]; len(others) > 0 && others[0].id != want.ID {
			return fmt.Errorf("network %s has a NAT gateway already, translation %s", n.id, others[0].id)
		}
	}
	return nil
}

// RemoveTranslation implements fabric.Translations.
func (d *Driver) RemoveTranslation(ctx context.Context, id string) error {
	return d.call(ctx, "remove translation "+id, func() error {
		return d.locked(func() error {
			if t := d.translations[id]; t != nil {
				return d.withdraw(t)
			}
			return nil
		})
	})
}

// withdraw first stops new connections, then drops the old ones. The stamp goes
// last, so that after a crash it is done again.
func (d *Driver) withdraw(t *translation) error {
	n := d.networks[t.network]
	siblings := slices.DeleteFunc(slices.Clone(n.byTarget[t.target]), func(other *translation) bool { return other == t })
	var err error
	if len(siblings) == 0 && len(n.byTarget) == 1 && !n.routed {
		err = errors.Join(d.removeOutward(transitName(n.id), networkAlias+n.id), nft.RemoveTables(n.ns, gateTable))
	} else {
		err = d.unroute(t.external, n.id)
	}
	if err != nil {
		return err
	}
	if len(siblings) == 0 {
		err = nft.Remove(n.ns, t.exit())
	} else {
		heir := lowest(siblings).exit()
		heir.Sets = routerSets // in case the table was lost
		err = nft.Ensure(n.ns, heir)
	}
	if err != nil {
		return err
	}
	// The site's own firewall may track connections in the gateway's namespace.
	if err := errors.Join(n.forgetAll(t.external), d.gateway.forgetAll(t.external)); err != nil {
		return err
	}
	if err := nft.Remove(n.ns, t.entrance()); err != nil {
		return err
	}
	d.dropTranslation(t)
	return nil
}
