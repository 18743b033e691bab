package provisioning

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	markWrites        = eventlog.Writes{Fields: []string{"status.reservation", "status.keptFor"}}
	reservationWrites = eventlog.Writes{Fields: []string{"status.wanted", "status.held", "status.inUse"}}
)

// newScheduling makes the scheduler, and the loops that write down what it has decided.
func (p *provisioner) newScheduling(ctx context.Context) {
	mark := []reconcile.Step[*api.Host]{{Name: "mark whom it is for", Done: p.isMarked, Run: p.markHost}}
	p.marks = reconcile.New(reconcile.Spec[*api.Host]{
		Log: p.Log, Logger: p.Logger, Writes: markWrites,
		Plan:     func(*api.Host) []reconcile.Step[*api.Host] { return mark },
		Concerns: func(_, _ *api.Host) bool { return false }, // the scheduler wakes it
	})
	report := []reconcile.Step[*api.Reservation]{{Name: "report", Condition: api.ConditionReady, Run: p.reportReservation}}
	p.reservations = reconcile.New(reconcile.Spec[*api.Reservation]{
		Log: p.Log, Logger: p.Logger, Writes: reservationWrites, Summarises: true,
		Plan: func(*api.Reservation) []reconcile.Step[*api.Reservation] { return report },
	})
	p.scheduler = newScheduler(schedulerSettings{
		obstacle: p.obstacle, gatherTimeout: time.Duration(p.Config.Provisioning.GatherTimeout),
		wake: p.instances.Wake, wakeHost: p.marks.Wake, wakeReservation: p.reservations.Wake,
	})
	eventlog.Watch(ctx, p.Log, p.scheduler.followReservation)
	eventlog.Watch(ctx, p.Log, p.scheduler.followPool)
	eventlog.Watch(ctx, p.Log, p.scheduler.followInstance)
	eventlog.Watch(ctx, p.Log, p.scheduler.followHost)
}

// hostMarks say in a Host whom it is for. That is how a claim, the query
// capacity and the next process learn of it.
type hostMarks struct{ reservation, keptFor *api.Owner }

func (m hostMarks) areOn(h *api.Host) bool {
	return reflect.DeepEqual(m, hostMarks{h.Status.Reservation, h.Status.KeptFor})
}

func (s *scheduler) marksOf(name string) (m hostMarks) {
	if r := s.heldBy[name]; r != nil {
		m.reservation = &api.Owner{Tenant: r.Spec.Tenant, Name: r.Metadata.Name, UID: r.Metadata.UID}
	}
	if g := s.kept[name]; g != nil && g.pool != nil {
		m.keptFor = new(resource.OwnerOf(g.pool))
	}
	return m
}

// mark has the host's marks brought up to date.
func (s *scheduler) mark(name string) {
	if h := s.hosts[name].Host; h != nil && !s.marksOf(name).areOn(h) {
		s.wakeHost(api.Fleet, name)
	}
}

func (s *scheduler) wantedMarks(h *api.Host) hostMarks {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.marksOf(h.Metadata.Name)
}

func (p *provisioner) isMarked(h *api.Host) bool { return p.scheduler.wantedMarks(h).areOn(h) }

func (p *provisioner) markHost(_ context.Context, h *api.Host) reconcile.Result {
	marks, what := p.scheduler.wantedMarks(h), events.Progressed
	switch owner := h.Status.Owner; {
	case reflect.DeepEqual(marks.reservation, h.Status.Reservation):
	case marks.reservation == nil:
		what = events.Unreserved
	case owner != nil && owner.Tenant != marks.reservation.Tenant:
		return reconcile.Pause() // the scheduler has yet to see this claim
	default:
		what = events.Reserved
	}
	h.Status.Reservation, h.Status.KeptFor = marks.reservation, marks.keptFor
	return reconcile.Next().As(what)
}

func (p *provisioner) reportReservation(_ context.Context, r *api.Reservation) reconcile.Result {
	counts, active, settled := p.scheduler.standing(r)
	if !settled {
		return reconcile.Pause()
	}
	status := &r.Status
	status.Wanted, status.Held, status.InUse = 0, counts.marked, counts.inUse
	switch {
	case resource.Deleting(r):
		resource.LetGo(r, service.Provisioning)
		return reconcile.Waiting("Deleting", "it holds no host any more")
	case !active:
		start := *r.Spec.StartsAt
		return reconcile.Done("Scheduled", "it takes its hosts at %s", start.Format(time.RFC3339)).After(min(time.Until(start), time.Hour))
	}
	switch status.Wanted = cmp.Or(r.Spec.Count, counts.matching); {
	case status.Wanted == 0:
		return reconcile.Waiting(resource.ReasonReservationShort, "no host of type %s matches its selector", r.Spec.HostType)
	case status.Held < status.Wanted:
		return reconcile.Waiting(resource.ReasonReservationShort, "it holds %d of %d hosts, and gets the next ones that come free", status.Held, status.Wanted)
	}
	return reconcile.Done("HostsHeld", "it holds all of its hosts")
}
