package networking

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// restTime is how long other tenants are kept from a released external address, where
// connections through it may outlive it, and from a released IPv6 range: DNS records and
// others' firewalls still name its hosts, and the next network's would have the same addresses.
const restTime = time.Hour

// rest is stored under such an address, or the first address of such a range.
type rest struct {
	Pool   string    `json:"pool"` // the uid that it was claimed from
	Tenant string    `json:"tenant"`
	Until  time.Time `json:"until"`
}

func rests(log *eventlog.Log) eventlog.Records[rest] { return eventlog.NewRecords[rest](log, "rest") }

func (s *networking) watchRests(ctx context.Context) {
	rests(s.Log).Watch(ctx, func(address string, _, now *rest) {
		if now != nil {
			s.resting.Store(address, *now)
		} else {
			s.resting.Delete(address)
			s.wakeLine()
		}
		s.Log.Fire(straysTopic{})
	})
}

// beginRest runs before e's address is released.
func (s *networking) beginRest(ctx context.Context, e *api.ExternalIP) error {
	c, _ := s.book.Find(uid(e), kindPool, 0)
	pool, err := claimedOne[*api.ExternalIPPool](s, api.Fleet, c.Of.Name)
	if err != nil {
		return err
	}
	// A manager that is no longer configured must not hold up the deletion, so its addresses rest too.
	if r, err := s.pinnedRoute(pool); err == nil {
		if traits, _ := r.traits(); !traits.KeepsConnections {
			return nil
		}
	}
	return s.putToRest(ctx, c.Item, c)
}

func (s *networking) putToRest(ctx context.Context, address string, c claims.Claim) error {
	return rests(s.Log).Update(ctx, address, func(*rest) (*rest, error) {
		return &rest{Pool: c.Of.UID, Tenant: c.Holder.Tenant, Until: time.Now().Add(restTime)}, nil
	})
}

// takeFromPool claims an item that no stray holds and that does not rest for another tenant.
// An item is an address followed by suffix. One that who's tenant has released is taken
// first, or a tenant could put a whole pool to rest within its quota.
func (s *networking) takeFromPool(ctx context.Context, who api.Object, c claims.Claim, items claims.Range, suffix string, strays map[string]bool) error {
	for address, r := range s.resting.Range {
		c.Item = address.(string) + suffix
		if _, taken := s.book.Get(c.Of.UID, c.Item); taken || strays[address.(string)] || r.(rest).Pool != c.Of.UID || r.(rest).Tenant != tenant(who) {
			continue
		}
		err := s.book.Take(ctx, s.reader(who), c)
		if _, taken := errors.AsType[*claims.TakenError](err); taken {
			return claims.ErrClosed // Another of the tenant's was quicker, and the next round looks again.
		}
		return err
	}
	items.Skip = func(item string) bool {
		address := strings.TrimSuffix(item, suffix)
		_, resting := s.resting.Load(address)
		return resting || strays[address]
	}
	return s.book.TakeAny(ctx, s.reader(who), c, items)
}

// endRests frees the addresses whose time is over.
func (s *networking) endRests(ctx context.Context) error {
	for address, r := range rests(s.Log).List() {
		if time.Now().Before(r.Until) {
			continue
		}
		err := rests(s.Log).Update(ctx, address, func(stored *rest) (*rest, error) {
			if stored != nil && time.Now().Before(stored.Until) {
				return stored, nil
			}
			return nil, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
