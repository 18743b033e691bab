package networking

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// restTime is how long a released external address is kept from other tenants,
// where connections through it may outlive it.
const restTime = time.Hour

// rest is stored under such an address.
type rest struct {
	Pool   string    `json:"pool"` // a uid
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
	return rests(s.Log).Update(ctx, c.Item, func(*rest) (*rest, error) {
		return &rest{Pool: uid(pool), Tenant: tenant(e), Until: time.Now().Add(restTime)}, nil
	})
}

// ownResting gives a free address that e's tenant has released, or "". It is taken
// first, or a tenant could put a whole pool to rest within its quota.
func (s *networking) ownResting(e *api.ExternalIP, p *api.ExternalIPPool) string {
	for address, r := range s.resting.Range {
		if _, taken := s.book.Get(uid(p), address.(string)); !taken && r.(rest).Pool == uid(p) && r.(rest).Tenant == tenant(e) {
			return address.(string)
		}
	}
	return ""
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
