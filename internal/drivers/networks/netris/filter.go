package netris

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

const (
	aclPath   = "/api/acl"
	sitesPath = "/api/v2/sites"
)

type siteRow struct {
	named
	ACLPolicy word `json:"aclPolicy"`
}

// Start sets a port's ACLs once it has leased the address that they name. Until
// then the site's default policy denies its traffic.
func (d *Driver) Start(ctx context.Context, _ func(context.Context, fabric.Lease) error) (wait func(), err error) {
	var running sync.WaitGroup
	search := reconcile.Periodic{Name: "the ACLs of newly leased addresses", Logger: d.logger, Work: d.filterLeased}
	running.Go(func() { search.Run(ctx) })
	return running.Wait, nil
}

func (d *Driver) filterLeased(ctx context.Context) (pause time.Duration, err error) {
	pause = time.Duration(d.settings.PollInterval)
	for _, value := range d.hosts.Range {
		h := value.(*host)
		if !h.turn.TryAcquire(1) {
			continue
		}
		if ports := h.unleased; ports != nil && (pass{Driver: d, maxAge: pause}).filter(ctx, h, ports) != nil {
			err = errors.Join(err, d.live().filter(ctx, h, ports))
		}
		h.turn.Release(1)
	}
	return pause, err
}

// filter sets the ACLs of a host's ports, as far as their addresses are known.
func (p pass) filter(ctx context.Context, h *host, ports []port) error {
	if err := p.filtering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.filtering.Release(1)
	seats, err := p.seatsOf(ctx, ports)
	if err != nil {
		return err
	}
	var unleased []port
	for _, seat := range seats {
		a, leased, err := p.addressesOf(ctx, seat)
		if err != nil {
			return err
		}
		if !leased {
			unleased = ports
		}
		if err := p.filterPort(ctx, seat.id, a); err != nil {
			return err
		}
		if a.paired {
			if err := p.pairOthers(ctx, a); err != nil {
				return err
			}
		}
	}
	h.unleased = unleased
	return nil
}

// pairOthers narrows the entries of hosts that came while the network had one
// subnet, which match the hosts of a's too.
func (p pass) pairOthers(ctx context.Context, a attached) error {
	for id, other := range p.attached {
		if other.vpc == a.vpc && !other.paired {
			other.paired = true
			if err := p.filterPort(ctx, id, other); err != nil {
				return err
			}
		}
	}
	if p.narrowed[a.vpc] {
		return nil
	}
	err := p.narrowUnwired(ctx, a.vpc, a.Subnet.Network)
	p.narrowed[a.vpc] = err == nil
	return err
}

// narrowUnwired is for the ports that were not wired since the start, and may not
// be for long. Their rules are not known, so their entries stand for them.
func (p pass) narrowUnwired(ctx context.Context, vpc number, n fabric.Network) error {
	acls, err := read[table[aclRow]](ctx, p, aclPath)
	if err != nil {
		return err
	}
	subnets, err := read[table[ipamRow]](ctx, p, inVPC(subnetsPath, vpc))
	if err != nil {
		return err
	}
	for owner, rows := range acls {
		port, err := strconv.Atoi(strings.TrimPrefix(owner, namePrefix+"port-"))
		if _, wired := p.attached[number(port)]; err != nil || wired || owner != aclOwner(number(port)) {
			continue
		}
		have := slices.DeleteFunc(slices.Clone(rows), func(r aclRow) bool { return !r.isIn(vpc) })
		var want []acl
		for _, r := range have {
			for row := range subnets.all {
				s, wide := fabric.Subnet{Network: n, CIDR: row.Prefix.prefix()}, r.acl()
				if wide.action == permit && (isHostIn(s, wide.src) || isHostIn(s, wide.dst)) {
					want = append(want, p.confine(s, true, wide)...)
				}
			}
		}
		if err := p.setACLs(ctx, have, byName(owner, vpc, want...), vpc); err != nil {
			return err
		}
	}
	return nil
}

// addressesOf gives none for a port that needs no entries. leased is false while its own is not known.
func (p pass) addressesOf(ctx context.Context, seat seat) (a attached, leased bool, err error) {
	if seat.Attachment == nil {
		return a, true, nil
	}
	if err := p.checkPolicy(ctx); err != nil || p.settings.ACLDefaultPolicy == policyPermit {
		return a, true, err
	}
	vpc, err := p.vpcOf(ctx, seat.Subnet.Network)
	if err != nil {
		return a, false, err
	}
	subnets, err := read[table[ipamRow]](ctx, p, inVPC(subnetsPath, vpc.ID))
	if err != nil {
		return a, false, err
	}
	a = attached{Attachment: seat.Attachment, vpc: vpc.ID, paired: len(subnets) > 1}
	own := []netip.Addr{a.Address}
	if !a.Address.IsValid() {
		own, err = p.leasedTo(ctx, vpc.ID, a.Subnet, seat.mac)
	}
	a.addresses = slices.Concat(a.Shared, own)
	return a, len(own) > 0, err
}

// filterPort sets the port's own entries, and those of each pair that it is in.
func (p pass) filterPort(ctx context.Context, port number, a attached) error {
	acls, err := read[table[aclRow]](ctx, p, aclPath)
	if err != nil {
		return err
	}
	have, want := slices.Clone(acls[aclOwner(port)]), map[string]acl{}
	add := func(owner string, entries ...acl) { maps.Copy(want, byName(owner, a.vpc, entries...)) }
	if a.Attachment != nil {
		add(aclOwner(port), p.confine(a.Subnet, a.paired, a.ownPermits()...)...)
	}
	for id, other := range p.attached {
		if a.paired && id != port && other.vpc == a.vpc && other.Subnet.ID != a.Subnet.ID {
			add(pairOwner(port, id), slices.Concat(a.permitsTo(other), other.permitsTo(a))...)
		}
	}
	for owner, rows := range acls {
		other, ok := otherOfPair(owner, port)
		if !ok {
			continue
		}
		have = append(have, rows...)
		// Just after a start, the other port has yet to be wired. It then judges its half.
		_, known := p.attached[other]
		for _, r := range rows {
			if !known && a.allows(r.acl()) && r.isIn(a.vpc) {
				add(owner, r.acl())
			}
		}
	}
	err = p.setACLs(ctx, have, want, a.vpc)
	// After a failure, entries that match other subnets may be left.
	a.paired = a.paired && err == nil
	p.attached[port] = a
	return err
}

// checkPolicy keeps the traits true: permits restrict nothing on a site that permits all.
func (p pass) checkPolicy(ctx context.Context) error {
	sites, err := read[table[siteRow]](ctx, p, sitesPath)
	if err != nil {
		return err
	}
	for site := range sites.all {
		switch {
		case site.ID != number(p.settings.SiteID):
		case strings.EqualFold(string(site.ACLPolicy), p.settings.ACLDefaultPolicy):
			return nil
		default:
			return fmt.Errorf("the site %s has the ACL default policy %q, and aclDefaultPolicy says %q; make them agree (under permit, security groups filter nothing)",
				site.named, site.ACLPolicy, p.settings.ACLDefaultPolicy)
		}
	}
	return fmt.Errorf("siteID: Netris has no site %d", p.settings.SiteID)
}
