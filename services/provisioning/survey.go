package provisioning

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/findings"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// surveysPerExamination spares the back end: what is wrong with its set-up seldom changes.
const surveysPerExamination = 4

// surveyor reads the whole fleet now and then, for the inventory and to notice
// what was done behind our back.
type surveyor struct {
	*provisioner
	pace reconcile.Pace
	// tried is closed after the first survey, however that ends.
	tried chan struct{}
	// trusted is true once the log has been found to agree with the stamps.
	trusted atomic.Bool
	signer  *signer
	// surveys counts those since the back end last failed, and examined is what
	// the last examination found.
	surveys  int
	examined []events.Finding
	outage   []events.Finding

	mu   sync.Mutex
	seen map[string]sighting
}

type sighting struct {
	power                api.Power
	maintenance, foreign bool
}

func (s *surveyor) run(ctx context.Context) {
	asked := reconcile.NewSignal()
	records.WatchQuestions(ctx, s.Log, records.ComparisonKey, asked.Raise)
	s.signer = &signer{provisioner: s.provisioner, wake: reconcile.NewSignal()}
	var signing sync.WaitGroup
	defer signing.Wait()
	signing.Go(func() { s.signer.run(ctx) })
	firstDone := sync.OnceFunc(func() { close(s.tried) })
	defer firstDone()
	reconcile.Periodic{Name: "reading the hosts", Logger: s.Logger, Wake: asked, Work: func(ctx context.Context) (time.Duration, error) {
		defer firstDone()
		return s.survey(ctx, firstDone)
	}}.Run(ctx)
}

// mayAct adds to checkLease that no hardware is changed on a log that has not
// been compared with the stamps.
func (s *surveyor) mayAct(checkLease func() error) func() error {
	return func() error {
		if !s.trusted.Load() {
			return errors.New("the event log has yet to be compared with the back end")
		}
		return checkLease()
	}
}

// survey calls compared as soon as the log may be acted on.
func (s *surveyor) survey(ctx context.Context, compared func()) (time.Duration, error) {
	usual, soon := time.Duration(s.Config.Provisioning.InventoryInterval), time.Duration(s.Config.Provisioning.PollInterval)
	question := records.Comparisons(s.Log).Get(records.ComparisonKey)
	known, started := s.beginInventory(), time.Now()
	hosts, err := s.Hosts.List(ctx)
	if err != nil {
		return soon, s.reportOutage(ctx, err)
	}
	signed := s.signer.findBearer(known, hosts)
	if err := s.compare(ctx, known, hosts); err != nil {
		s.trusted.Store(false)
		return soon, err
	}
	compared()
	s.notice(hosts)
	interfaces, err := s.Hosts.Interfaces(ctx)
	if err != nil {
		return soon, s.reportOutage(ctx, err)
	}
	took := time.Since(started)
	complete, err := known.update(ctx, hosts, interfaces)
	if err != nil {
		return soon, err
	}
	if complete {
		err = records.Answer(ctx, s.Log, records.ComparisonKey, question)
	}
	if signed < s.signature().Serial {
		s.signer.wake.Raise()
	}
	if err = errors.Join(err, s.report(ctx, known, hosts, interfaces)); err != nil || !complete {
		usual = min(usual, soon)
	}
	return s.pace.After(took, usual), err
}

// compare looks at the stamps only until the log is trusted: from then on it is what writes them.
func (s *surveyor) compare(ctx context.Context, known *inventory, hosts []backend.Host) error {
	if s.trusted.Load() {
		return s.checkSignatures(ctx, hosts...)
	}
	err := known.checkStamps(ctx, hosts)
	if err == nil {
		err = s.checkSignatures(ctx, hosts...)
	}
	if err == nil {
		err = s.newSignature(ctx, hosts)
	}
	s.trusted.Store(err == nil)
	return err
}

func (s *surveyor) report(ctx context.Context, known *inventory, hosts []backend.Host, interfaces map[string][]api.Interface) error {
	if s.surveys%surveysPerExamination == 0 {
		s.examined = backend.Examine(ctx, s.Hosts, s.namedRoots())
	}
	s.surveys, s.outage = s.surveys+1, nil
	all := append([]events.Finding{}, s.examined...)
	if len(hosts) > 0 {
		all = append(all, s.signer.findings()...)
	}
	for _, found := range hosts {
		if entry := known.byID[found.ID]; entry != nil {
			h := entry.Object.(*api.Host)
			all = append(all, recabled(h, s.portsOf(h, interfaces[found.ID]))...)
		}
	}
	return records.Publish(ctx, s.Log, service.Provisioning+".backend", all)
}

// reportOutage keeps to an outage's first error, so that a retry writes nothing.
func (s *surveyor) reportOutage(ctx context.Context, cause error) error {
	if s.surveys = 0; s.outage == nil {
		s.outage = []events.Finding{{
			Subject: "the back end", Reason: findings.ReasonBackendUnreachable, Severity: events.SeverityCritical,
			Problem: "its hosts cannot be read, so their health is stale and none can be imaged, powered or wiped: " + cause.Error(),
			Advice:  "check that it runs, and the address and login in backend.settings; a power call that fails now is not a BMC's fault",
		}}
	}
	return errors.Join(cause, records.Publish(ctx, s.Log, service.Provisioning+".backend", s.outage))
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
