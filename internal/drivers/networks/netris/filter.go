package netris

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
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
	acls, err := read[table[aclRow]](ctx, p, aclPath)
	if err != nil {
		return err
	}
	var unleased []port
	for _, port := range ports {
		want, err := p.wantedACLs(ctx, port)
		if err == nil {
			err = p.setACLs(ctx, acls[aclOwner(port.id)], want)
		}
		if err != nil {
			return err
		}
		if want.unleased {
			unleased = ports
		}
	}
	h.unleased = unleased
	return nil
}

// portACLs is what one port needs.
type portACLs struct {
	vpc      number
	byName   map[string]permit
	unleased bool
}

func (p pass) wantedACLs(ctx context.Context, port port) (want portACLs, err error) {
	a := port.Attachment
	if a == nil {
		return want, nil
	}
	if err := p.checkPolicy(ctx); err != nil || p.settings.ACLDefaultPolicy == policyPermit {
		return want, err
	}
	vpc, err := p.vpcOf(ctx, a.Subnet.Network)
	if err != nil {
		return want, err
	}
	addresses := slices.Clone(a.Shared)
	if a.Address.IsValid() {
		addresses = append(addresses, a.Address)
	} else {
		leased, err := p.leasedTo(ctx, vpc.ID, a.Subnet, port.MAC)
		if err != nil {
			return want, err
		}
		addresses, want.unleased = append(addresses, leased...), len(leased) == 0
	}
	want.vpc, want.byName = vpc.ID, map[string]permit{}
	for _, address := range addresses {
		for _, permit := range permitsFor(a, address) {
			want.byName[permit.name(port.id, vpc.ID)] = permit
		}
	}
	return want, nil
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
func (p pass) setACLs(ctx context.Context, have []aclRow, want portACLs) error {
	missing := maps.Clone(want.byName)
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
			_, err = p.write(ctx, http.MethodPost, aclPath, permit.body(name, want.vpc))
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
