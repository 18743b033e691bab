//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// contents are the stamps in one network's namespace.
type contents struct {
	network      string
	subnets      []string
	cables       map[string]cableStamp
	attachments  []attachment
	translations []*translation
	// routed starts the IPv6 range that the outside is routed to, if there is one.
	routed netip.Addr
}

func readContents(networkID string, s *space) (contents, error) {
	found := contents{network: networkID, cables: map[string]cableStamp{}}
	links, linksErr := listed(s.LinkList)
	senders, sendersErr := nft.Elements(s.ns, bridgeTable, setSenders)
	externals, externalsErr := nft.Elements(s.ns, inet.table, setExternal)
	routed, routedErr := nft.Elements(s.ns, inet6.table, setRouted)
	if err := errors.Join(linksErr, sendersErr, externalsErr, routedErr); err != nil {
		return found, fmt.Errorf("read network %s: %w", networkID, err)
	}
	for _, link := range links {
		is := link.Attrs()
		if id, ok := strings.CutPrefix(is.Alias, subnetAlias); ok && link.Type() == "bridge" {
			found.subnets = append(found.subnets, id)
		} else if isCableType(link) && !strings.HasPrefix(is.Name, ownLinks) {
			found.cables[is.Name] = stampOf(link)
		}
	}
	for _, e := range senders {
		if a, ok := parseAttachment(networkID, e); ok {
			found.attachments = append(found.attachments, a)
		}
	}
	for _, e := range externals {
		if t, ok := parseTranslation(networkID, e); ok {
			found.translations = append(found.translations, t)
		}
	}
	for _, e := range routed {
		found.routed, _ = netip.AddrFromSlice(e.Key)
	}
	return found, nil
}

// stamps lists the network first.
func (f contents) stamps(dir netns.Dir) []fabric.Stamped {
	path := dir.Path(ownNamespaces + f.network)
	stamps := []fabric.Stamped{{Kind: "network", ID: f.network, Where: "namespace " + path, External: f.routed}}
	add := func(kind, id, what string) {
		stamps = append(stamps, fabric.Stamped{Kind: kind, ID: id, Where: what + " in namespace " + path})
	}
	for _, id := range f.subnets {
		add("subnet", id, "bridge "+bridgeName(id))
	}
	for name, stamp := range f.cables {
		add("port", stamp.subnet, "link "+name)
	}
	for _, t := range f.translations {
		add("translation", t.id, "address "+t.external.String())
		stamps[len(stamps)-1].External = t.external
	}
	return stamps
}

// networkIDs lists the networks that are pinned.
func (d *Driver) networkIDs() ([]string, error) {
	names, err := d.dir.List()
	var ids []string
	for _, name := range names {
		if id, ours := strings.CutPrefix(name, ownNamespaces); ours {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// adopt fills the index from the kernel.
func (d *Driver) adopt() error {
	ids, err := d.networkIDs()
	if err != nil {
		return err
	}
	for _, id := range ids {
		s, err := newSpace(d.dir.Open(ownNamespaces + id))
		if err != nil {
			return err
		}
		n := d.addNetwork(id, s)
		found, err := readContents(id, s)
		if err != nil {
			return err
		}
		for name := range found.cables {
			d.cables[name] = n
		}
		stamps, stampsErr := nft.Elements(s.ns, inet.table, setProfiles)
		members, membersErr := nft.Elements(s.ns, inet.table, inet.members)
		if err := errors.Join(stampsErr, membersErr); err != nil {
			return fmt.Errorf("read network %s: %w", id, err)
		}
		n.routed = found.routed.IsValid()
		n.noteWayOut()
		profiles := parseProfiles(stamps, members)
		for _, a := range found.attachments {
			d.addAttachment(a)
			if p, ok := profiles[a.address]; ok {
				n.directory.put(p)
			}
		}
		for _, t := range found.translations {
			d.addTranslation(t)
		}
	}
	return nil
}

// Audit implements fabric.Auditor. It reads the kernel and the switches afresh,
// and needs no Start, so any process on the gateway can ask.
func (d *Driver) Audit(ctx context.Context) ([]fabric.Stamped, error) {
	ids, err := d.networkIDs()
	if err != nil {
		return nil, err
	}
	var stamps []fabric.Stamped
	for _, id := range ids {
		s, err := newSpace(d.dir.Open(ownNamespaces + id))
		if errors.Is(err, netns.ErrNotFound) {
			continue // removed since the listing
		}
		if err != nil {
			return nil, err
		}
		found, err := readContents(id, s)
		s.close()
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		stamps = append(stamps, found.stamps(d.dir)...)
	}
	onSwitches, err := d.panel.audit(ctx)
	if err != nil {
		return nil, err
	}
	// A subnet's port on the trunk bridge counts only where its bridge is gone.
	built := map[string]bool{}
	for _, s := range stamps {
		built[s.ID] = built[s.ID] || s.Kind == "subnet"
	}
	return append(stamps, slices.DeleteFunc(onSwitches, func(s fabric.Stamped) bool { return s.Kind == "subnet" && built[s.ID] })...), nil
}
