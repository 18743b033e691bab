package networking

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// strayAddresses are the external addresses of translations, and the starts of networks'
// routed ranges, that the log has no record of, as after a lost store. Their manager
// would refuse another user.
type strayAddresses struct {
	byManager sync.Map // *fabric.Manager to map[string]bool
	// asking lets a burst of allocations share one first look.
	asking sync.Mutex
}

// findStrays also notes their addresses.
func (s *networking) findStrays(ctx context.Context, m *fabric.Manager) ([]fabric.Stamped, error) {
	found, err := s.straysAt(ctx, m)
	if err != nil {
		return nil, err
	}
	held := map[string]bool{}
	for _, x := range found {
		if x.External.IsValid() {
			held[x.External.String()] = true
		}
	}
	stored, _ := s.strays.byManager.Swap(m, held)
	if before, _ := stored.(map[string]bool); !maps.Equal(before, held) {
		s.wakeLine()
		s.Log.Fire(straysTopic{})
	}
	return found, nil
}

// straysIn counts the addresses of a pool that are neither allocated nor free: strays, and those that rest.
func (s *networking) straysIn(p *api.ExternalIPPool) (count int) {
	s.reader(p).Await(straysTopic{})
	ranges, withheld := ranges4(p), map[string]bool{}
	for _, held := range s.strays.byManager.Range {
		maps.Copy(withheld, held.(map[string]bool))
	}
	for address := range s.resting.Range {
		withheld[address.(string)] = true
	}
	for text := range withheld {
		_, claimed := s.book.Get(uid(p), text)
		if !claimed && slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(netip.MustParseAddr(text)) }) {
			count++
		}
	}
	return count
}

// heldByStrays asks the manager only if no sweep has yet.
func (s *networking) heldByStrays(ctx context.Context, m *fabric.Manager) (map[string]bool, error) {
	if held, known := s.strays.byManager.Load(m); known {
		return held.(map[string]bool), nil
	}
	s.strays.asking.Lock()
	defer s.strays.asking.Unlock()
	if _, known := s.strays.byManager.Load(m); !known {
		if _, err := s.findStrays(ctx, m); err != nil {
			return nil, err
		}
	}
	held, _ := s.strays.byManager.Load(m)
	return held.(map[string]bool), nil
}
