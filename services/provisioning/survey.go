package provisioning

import (
	"context"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/pkg/api"
)

// surveyor reads the whole fleet now and then, for the inventory and to notice
// power that was switched behind our back.
type surveyor struct {
	*provisioner
	pace reconcile.Pace

	mu   sync.Mutex
	seen map[string]sighting
}

type sighting struct {
	power                api.Power
	maintenance, foreign bool
}

func (s *surveyor) run(ctx context.Context) {
	reconcile.Periodic{Name: "reading the hosts", Logger: s.Logger, Work: s.survey}.Run(ctx)
}

func (s *surveyor) survey(ctx context.Context) (time.Duration, error) {
	usual, soon := time.Duration(s.Config.Provisioning.InventoryInterval), time.Duration(s.Config.Provisioning.PollInterval)
	records, started := s.beginInventory(), time.Now()
	hosts, err := s.Hosts.List(ctx)
	if err != nil {
		return soon, err
	}
	s.notice(hosts)
	interfaces, err := s.Hosts.Interfaces(ctx)
	if err != nil {
		return soon, err
	}
	took := time.Since(started)
	complete, err := records.update(ctx, hosts, interfaces)
	if !complete {
		usual = min(usual, soon)
	}
	return s.pace.After(took, usual), err
}

// notice wakes the owner of each host whose power or maintenance has changed.
func (s *surveyor) notice(hosts []backend.Host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.seen
	s.seen = make(map[string]sighting, len(hosts))
	for _, h := range hosts {
		s.seen[h.ID] = sighting{power: h.Power, maintenance: h.Maintenance, foreign: h.Foreign}
		if h.Stamp != nil && s.seen[h.ID] != before[h.ID] {
			s.instances.Wake(h.Stamp.Tenant, h.Stamp.Name)
		}
	}
}

// power is the host's power as last seen, where Metalbus may correct it.
func (s *surveyor) power(hostID string) api.Power {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.seen[hostID]; !h.maintenance && !h.foreign {
		return h.power
	}
	return ""
}

func (s *surveyor) confirmPower(hostID string, power api.Power) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h, ok := s.seen[hostID]; ok {
		h.power = power
		s.seen[hostID] = h
	}
}
