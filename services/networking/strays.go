package networking

import (
	"context"
	"maps"
	"sync"

	"github.com/metalbus/metalbus/internal/fabric"
)

// strayAddresses are the external addresses of translations that the log has no
// record of, as after a lost store. Their manager would refuse another user.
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
	if before, known := s.strays.byManager.Swap(m, held); known && !maps.Equal(before.(map[string]bool), held) {
		s.wakeLine()
	}
	return found, nil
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
