package provisioning

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	reasonNoHost   = "NoHostAvailable"
	reasonAllTried = "AllHostsTried"
	// waitingTerm cannot be a host's name.
	waitingTerm = "*"
)

func hostTerms(i *api.Instance) []string {
	var terms []string
	for _, ref := range []*api.HostRef{i.Status.Host, i.Status.NextHost} {
		if ref != nil {
			terms = append(terms, ref.Name)
		}
	}
	if needsHost(i) {
		terms = append(terms, waitingTerm)
	}
	return terms
}

func needsHost(i *api.Instance) bool {
	if resource.Deleting(i) || i.Status.NextHost != nil || i.Status.Leaving != "" {
		return false
	}
	return i.Status.Host == nil && !givenUp(i) || wantsReplacement(i)
}

// answer offers a host, or says why there is none. The zero answer is "ask
// again when woken".
type answer struct {
	host            api.HostRef
	reason, message string
}

// scheduler matches free hosts with waiting instances, oldest first. It only
// advises: compare-and-set on the host is what makes a claim exclusive.
type scheduler struct {
	*provisioner
	byType  *eventlog.Index[*api.Host]
	changed reconcile.Signal

	mu      sync.Mutex
	answers map[ticket]answer
}

// ticket is one wait for a host. A refusal that an earlier replacement got says
// nothing of this one.
type ticket struct {
	uid    string
	repair int64
}

func ticketOf(i *api.Instance) ticket {
	return ticket{i.Metadata.UID, resource.Either(i.Status.Remediation, &api.Remediation{}).Serial}
}

func newScheduler(ctx context.Context, p *provisioner) *scheduler {
	s := &scheduler{provisioner: p, changed: reconcile.NewSignal()}
	s.byType = eventlog.NewIndex(ctx, p.Log, func(h *api.Host) []string { return []string{h.Status.HostType} })
	eventlog.Watch(ctx, p.Log, func(old, now *api.Instance) {
		if old == nil || now == nil || old.Metadata.Generation != now.Metadata.Generation || !slices.Equal(hostTerms(old), hostTerms(now)) {
			s.changed.Raise()
		}
	})
	for _, o := range []api.Object{&api.Host{}, &api.Subnet{}, &api.SecurityGroup{}, &api.VirtualNetwork{}, &api.NetworkClass{}} {
		p.Log.WatchEntries(ctx, api.KindOf(o), func(_, _ *eventlog.Entry) { s.changed.Raise() })
	}
	return s
}

// answerFor withholds an offer that the view has overtaken.
func (s *scheduler) answerFor(i *api.Instance) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	given, answered := s.answers[ticketOf(i)]
	if needs, _ := s.demandOf(i); !answered || given.host.Name != "" && !s.stands(given, needs) {
		delete(s.answers, ticketOf(i))
		s.changed.Raise()
		return answer{}
	}
	return given
}

func (s *scheduler) stands(offer answer, needs demand) bool {
	h, ok := eventlog.Get[*api.Host](s.Log, api.Fleet, offer.host.Name)
	return ok && h.Status.ExternalID == offer.host.ExternalID && needs.obstacle(h) == "" && s.byHost.Count(offer.host.Name) == 0
}

func (s *scheduler) run(ctx context.Context) {
	reconcile.Periodic{Name: "scheduling", Logger: s.Logger, Wake: s.changed, Work: func(ctx context.Context) (time.Duration, error) {
		started := time.Now()
		recheck := s.round()
		// Under a burst, leave most of the processor to the work itself.
		reconcile.Sleep(ctx, 3*time.Since(started))
		return recheck, nil
	}}.Run(ctx)
}

// round answers every waiter, and returns how long the answers stand if
// nothing changes.
func (s *scheduler) round() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiters := s.byHost.Get(waitingTerm)
	slices.SortFunc(waiters, func(a, b *api.Instance) int {
		return cmp.Or(a.Metadata.CreatedAt.Compare(b.Metadata.CreatedAt), cmp.Compare(a.Metadata.UID, b.Metadata.UID))
	})
	answers, offered := make(map[ticket]answer, len(waiters)), map[string]bool{}
	// An offer that is out may be taken up at any moment, so it stays.
	for _, i := range waiters {
		if old := s.answers[ticketOf(i)]; old.host.Name != "" {
			if needs, _ := s.demandOf(i); s.stands(old, needs) {
				answers[ticketOf(i)], offered[old.host.Name] = old, true
			}
		}
	}
	stocks, recheck := map[string]*stock{}, time.Hour
	for _, i := range waiters {
		wait := ticketOf(i)
		if _, answered := answers[wait]; answered {
			continue
		}
		needs, missing := s.demandOf(i)
		if missing != "" {
			answers[wait] = answer{reason: "NetworkMissing", message: missing}
		} else if _, lack := s.driveDataOf(i); lack != "" {
			answers[wait] = answer{reason: reasonSecretMissing, message: lack}
		} else if lack := s.missingConsent(i); lack != "" {
			answers[wait] = answer{reason: reasonConsent, message: lack}
		} else {
			key := fmt.Sprintf("%#v", needs)
			if stocks[key] == nil {
				stocks[key] = takeStock(needs, s.byType.Get(needs.hostType), func(name string) bool { return s.byHost.Count(name) > 0 })
			}
			if answers[wait] = stocks[key].offer(offered); stocks[key].obstacles[obstacleNew] > 0 {
				recheck = time.Second
			}
		}
		if answers[wait] != s.answers[wait] {
			s.instances.Wake(i.Metadata.Tenant, i.Metadata.Name)
		}
	}
	s.answers = answers
	return recheck
}

// stock is the hosts of one type, as one demand sees them.
type stock struct {
	hostType  string
	total     int
	free      []*api.Host
	obstacles map[string]int
	// untried counts the hosts that suit the demand and have not failed it.
	untried int
	refusal answer
}

func takeStock(needs demand, hosts []*api.Host, named func(host string) bool) *stock {
	s := &stock{hostType: needs.hostType, total: len(hosts), obstacles: map[string]int{}}
	for _, h := range hosts {
		obstacle := needs.obstacle(h)
		if obstacle == "" && named(h.Metadata.Name) {
			obstacle = obstacleClaimed
		}
		if obstacle == "" || obstacle == obstacleClaimed || obstacle == obstacleNew {
			s.untried++
		}
		if obstacle == "" {
			s.free = append(s.free, h)
		} else {
			s.obstacles[obstacle]++
		}
	}
	// Hosts whose last deploy failed come last; host-2 comes before host-10.
	failed := func(h *api.Host) int {
		if h.Status.LastError != nil {
			return 1
		}
		return 0
	}
	slices.SortFunc(s.free, func(a, b *api.Host) int {
		return cmp.Or(failed(a)-failed(b), len(a.Metadata.Name)-len(b.Metadata.Name), cmp.Compare(a.Metadata.Name, b.Metadata.Name))
	})
	return s
}

// offer hands out the next free host. An offered or wiping host counts as
// claimed, so that waiters' messages do not change as hosts pass by them.
func (s *stock) offer(offered map[string]bool) answer {
	for len(s.free) > 0 {
		h := s.free[0]
		s.free = s.free[1:]
		s.obstacles[obstacleClaimed]++
		if !offered[h.Metadata.Name] {
			offered[h.Metadata.Name] = true
			return answer{host: api.HostRef{Name: h.Metadata.Name, ExternalID: h.Status.ExternalID}}
		}
	}
	if s.refusal.reason == "" {
		s.refusal = answer{reason: reasonNoHost, message: s.explain()}
		if s.untried == 0 && s.obstacles[obstacleTried] > 0 {
			s.refusal.reason = reasonAllTried
		}
	}
	return s.refusal
}

func (s *stock) explain() string {
	if s.total == 0 {
		return fmt.Sprintf("0 of type %s: there is no such host", s.hostType)
	}
	var parts []string
	for _, obstacle := range slices.SortedFunc(maps.Keys(s.obstacles), func(a, b string) int {
		return cmp.Or(s.obstacles[b]-s.obstacles[a], cmp.Compare(strings.ToLower(a), strings.ToLower(b)))
	}) {
		parts = append(parts, fmt.Sprintf("%d %s", s.obstacles[obstacle], obstacle))
	}
	return fmt.Sprintf("%d of type %s: %s", s.total, s.hostType, strings.Join(parts, ", "))
}
