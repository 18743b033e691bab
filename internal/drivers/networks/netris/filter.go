package netris

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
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
	var unleased []port
	for _, port := range ports {
		a, leased, err := p.addressesOf(ctx, port)
		if err != nil {
			return err
		}
		if !leased {
			unleased = ports
		}
		if err := p.filterPort(ctx, port.id, a); err != nil {
			return err
		}
		// Hosts that came while the network had one subnet still have entries that match this one.
		for id, other := range p.attached {
			if a.paired && other.vpc == a.vpc && !other.paired {
				other.paired = true
				if err := p.filterPort(ctx, id, other); err != nil {
					return err
				}
			}
		}
	}
	h.unleased = unleased
	return nil
}

// addressesOf gives none for a port that needs no entries. leased is false while its own is not known.
func (p pass) addressesOf(ctx context.Context, port port) (a attached, leased bool, err error) {
	if port.Attachment == nil {
		return a, true, nil
	}
	if err := p.checkPolicy(ctx); err != nil || p.settings.ACLDefaultPolicy == policyPermit {
		return a, true, err
	}
	vpc, err := p.vpcOf(ctx, port.Attachment.Subnet.Network)
	if err != nil {
		return a, false, err
	}
	subnets, err := read[table[ipamRow]](ctx, p, inVPC(subnetsPath, vpc.ID))
	if err != nil {
		return a, false, err
	}
	a = attached{Attachment: port.Attachment, vpc: vpc.ID, paired: len(subnets) > 1}
	own := []netip.Addr{a.Address}
	if !a.Address.IsValid() {
		own, err = p.leasedTo(ctx, vpc.ID, a.Subnet, port.MAC)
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
	have, want := slices.Clone(acls[aclOwner(port)]), map[string]permit{}
	add := func(owner string, permits ...permit) {
		for _, permit := range permits {
			want[permit.name(owner, a.vpc)] = permit
		}
	}
	add(aclOwner(port), a.ownPermits()...)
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
			if !known && a.allows(r.permit()) && r.permit().name(owner, a.vpc) == string(r.Name) {
				add(owner, r.permit())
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

// setACLs adds before it removes, so that what both old and new rules allow never
// stops. It removes even if it could not add.
func (p pass) setACLs(ctx context.Context, have []aclRow, missing map[string]permit, vpc number) error {
	var altered, unwanted []number
	for _, r := range have {
		switch permit, ok := missing[string(r.Name)]; {
		case !ok:
			unwanted = append(unwanted, r.ID)
		case r.is(permit):
			delete(missing, string(r.Name))
		default:
			altered = append(altered, r.ID)
		}
	}
	err := p.removeACLs(ctx, altered)
	for name, permit := range missing {
		if err == nil {
			_, err = p.write(ctx, http.MethodPost, aclPath, permit.body(name, vpc))
		}
	}
	return errors.Join(err, p.removeACLs(ctx, unwanted))
}

func (p pass) removeACLs(ctx context.Context, ids []number) (err error) {
	if len(ids) > 0 {
		_, err = p.write(ctx, http.MethodDelete, aclPath, object{"id": ids})
	}
	return err
}
