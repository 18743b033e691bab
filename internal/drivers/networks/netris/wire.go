package netris

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

const (
	serversPath = "/api/v2/hw?type=server"
	portsPath   = "/api/v2/ports?switchID=%d"
)

type portRow struct {
	named
	Port word `json:"port"`
}

func (r portRow) key() string { return string(r.Port) }

// port is one of a server's, and where it belongs.
type port struct {
	// Link is the whole of a bond, and name this port's own.
	fabric.Link
	name string
	id   number
	// listed is false for one that the back end does not know, such as the BMC's.
	listed bool
}

// host is what Wire shares with the search for new leases.
type host struct {
	turn *semaphore.Weighted
	// unleased is the host's ports while the ACLs of one wait for its address.
	unleased []port
	// leaving has the V-Nets that a port is not yet confirmed to have left.
	leaving map[number]bool
}

// Wire takes ports off their V-Nets, sets the ACLs, and then puts ports on V-Nets.
func (d *Driver) Wire(ctx context.Context, w fabric.Wiring) error {
	h := entry(&d.hosts, w.Host, func() *host { return &host{turn: semaphore.NewWeighted(1), leaving: map[number]bool{}} })
	if err := h.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.turn.Release(1)
	h.unleased = nil
	return d.ensure(func(p pass) error {
		ports, err := p.portsOf(ctx, w)
		if err != nil {
			return err
		}
		vnets, err := read[table[vnetRow]](ctx, p, vnetPath)
		if err != nil {
			return err
		}
		if err := errors.Join(p.leave(ctx, h, ports, vnets), checkTags(w, vnets)); err != nil {
			return err
		}
		if err := p.filter(ctx, h, ports); err != nil {
			return err
		}
		for _, port := range ports {
			for name, tag := range p.vnetsFor(port.Link) {
				if err := p.join(ctx, port.id, vnets, name, tag); err != nil {
					return fmt.Errorf("port %s: %w", port.name, err)
				}
			}
		}
		return nil
	})
}

// portsOf matches a host's interfaces with its server's ports, by name. One that
// Netris does not know has no cable, and so can only be isolated.
func (p pass) portsOf(ctx context.Context, w fabric.Wiring) ([]port, error) {
	server, err := readOne[named](ctx, p, serversPath, "server", cmp.Or(p.settings.Servers[w.Host], w.Host))
	if err != nil {
		return nil, fmt.Errorf("find host %s (the setting servers can give it another name): %w", w.Host, err)
	}
	rows, err := read[table[portRow]](ctx, p, fmt.Sprintf(portsPath, server.ID))
	if err != nil {
		return nil, err
	}
	var ports []port
	unlisted := maps.Clone(rows)
	for _, link := range w.Links {
		for _, wanted := range link.Ports() {
			if len(rows[wanted.Name]) == 0 && !wanted.Provisioning && len(p.vnetsFor(link)) == 0 {
				continue
			}
			found, err := rows.only("port", wanted.Name)
			if err != nil {
				return nil, fmt.Errorf("server %s, whose ports are %q: %w", server, slices.Sorted(maps.Keys(rows)), err)
			}
			delete(unlisted, wanted.Name)
			ports = append(ports, port{Link: link, name: wanted.Name, id: found.ID, listed: true})
		}
	}
	for found := range unlisted.all {
		ports = append(ports, port{id: found.ID})
	}
	return ports, nil
}

// vnetsFor gives, by name, the V-Nets that each port of a link belongs on, with its tag
// there or 0. A bond needs no more: Netris makes it when the host speaks LACP.
func (p pass) vnetsFor(link fabric.Link) map[string]int {
	tags := map[string]int{}
	for _, a := range link.Attachments {
		tags[nameFor(a.Subnet.ID)] = tagOf(a)
	}
	if len(tags) == 0 && link.OnProvisioning {
		tags[p.settings.ProvisioningVNet] = 0
	}
	return tags
}

func tagOf(a fabric.Attachment) int {
	if a.Tagged {
		return a.Subnet.Segment
	}
	return 0
}

// checkTags refuses a tag that is not its V-Net's. Changing that could interrupt its other hosts.
func checkTags(w fabric.Wiring, vnets table[vnetRow]) error {
	for _, a := range w.Attachments() {
		for _, v := range vnets[nameFor(a.Subnet.ID)] {
			if a.Tagged && int(v.VLAN) != a.Subnet.Segment {
				return fmt.Errorf("the V-Net %s has VLAN %d, and a tagged attachment needs %d: set that in Netris, or use a new subnet", v.named, v.VLAN, a.Subnet.Segment)
			}
		}
	}
	return nil
}

// leave takes ports off all that is ours even when it then fails for what is not.
func (p pass) leave(ctx context.Context, h *host, ports []port, vnets table[vnetRow]) error {
	var problems []error
	for v := range vnets.all {
		present, err := p.portsOn(ctx, v)
		if err != nil {
			return err
		}
		var strays []number
		for _, port := range ports {
			is, there := present[port.id]
			if !there {
				continue
			}
			switch tag, belongs := p.vnetsFor(port.Link)[v.key()]; {
			case belongs && (p.settings.VLANs.Last == 0 || port.OnProvisioning || is.tagged() == (tag != 0)):
			case stampIn(v.key()) != "" || port.listed && v.key() == p.settings.ProvisioningVNet:
				strays = append(strays, port.id)
			case port.listed:
				problems = append(problems, fmt.Errorf("port %s is on the V-Net %s, which is not Metalbus's; take it off in Netris", port.name, v.named))
			}
		}
		if len(strays) == 0 && !h.leaving[v.ID] {
			continue
		}
		if p.maxAge > 0 {
			return errMustWrite
		}
		h.leaving[v.ID] = true
		err = p.edit(ctx, v.named, edit{settle: true, apply: func(v *vnet) (changed bool) {
			for _, id := range strays {
				changed = v.leave(id) || changed
			}
			return changed
		}})
		if problems = append(problems, err); err == nil {
			delete(h.leaving, v.ID)
		}
	}
	return errors.Join(problems...)
}

func (p pass) join(ctx context.Context, port number, vnets table[vnetRow], name string, tag int) error {
	v, err := vnets.only("V-Net", name)
	if err != nil {
		return err
	}
	if v.State != active {
		return fmt.Errorf("the V-Net %s is %s", v.named, v.State)
	}
	if is, there := p.members.known(v)[port]; there && is.State != disabled && !v.Provisioning {
		return nil
	}
	return p.edit(ctx, v.named, edit{settle: true, apply: func(v *vnet) bool { return v.join(port, tag) }})
}
