package provisioning

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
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
	unowned *unownedHosts
	wipes   *wipeBudget
	eraser  *eraser
	changed reconcile.Signal
	// quarantining is held from a look at the brake until the quarantine is saved.
	quarantining sync.Mutex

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
	return ticket{i.Metadata.UID, cmp.Or(i.Status.Remediation, &api.Remediation{}).Serial}
}

func newScheduler(ctx context.Context, p *provisioner) *scheduler {
	s := &scheduler{provisioner: p, wipes: newWipeBudget(ctx, p), eraser: newEraser(ctx, p), changed: reconcile.NewSignal()}
	s.byType = eventlog.NewIndex(ctx, p.Log, func(h *api.Host) []string { return []string{h.Status.HostType} })
	s.unowned = &unownedHosts{byType: map[string][]*api.Host{}}
	eventlog.Watch(ctx, p.Log, s.unowned.follow)
	eventlog.Watch(ctx, p.Log, func(old, now *api.Instance) {
		if old == nil || now == nil || old.Metadata.Generation != now.Metadata.Generation || !slices.Equal(hostTerms(old), hostTerms(now)) {
			s.changed.Raise()
		}
	})
	for _, o := range []api.Object{&api.Host{}, &api.Subnet{}, &api.SecurityGroup{}, &api.VirtualNetwork{}, &api.NetworkClass{}, &api.Tenant{}} {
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
	return ok && h.Status.ExternalID == offer.host.ExternalID && needs.obstacle(h) == "" && !s.isNamed(offer.host.Name)
}

func (s *scheduler) isNamed(host string) bool { return s.byHost.Count(host) > 0 }

func (s *scheduler) run(ctx context.Context) {
	var erasing sync.WaitGroup
	defer erasing.Wait()
	erasing.Go(func() { s.eraser.run(ctx) })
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
		} else if spent, left := s.wipes.refusal(i); left > 0 {
			answers[wait], recheck = spent, min(recheck, left)
		} else {
			key := fmt.Sprintf("%#v", needs)
			if stocks[key] == nil {
				stocks[key] = &stock{needs: needs, candidates: s.unowned.ofType(needs.hostType), all: s.byType.Get, named: s.isNamed}
			}
			if answers[wait] = stocks[key].offer(offered); stocks[key].checking {
				recheck = min(recheck, time.Second)
			}
		}
		if answers[wait] != s.answers[wait] {
			s.instances.Wake(i.Metadata.Tenant, i.Metadata.Name)
		}
	}
	s.answers = answers
	return recheck
}
