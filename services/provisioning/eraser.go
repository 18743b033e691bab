package provisioning

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// chore is why a free host is to be booted. Each has a limit of its own, so that a
// short inspection does not wait behind hours of erasing.
type chore int

const (
	noChore chore = iota
	// eraseUnproven is Metalbus's own wish, and eraseAsked an enrolment's or a retirement's.
	eraseUnproven
	eraseAsked
	inspectOnly
)

// asksErase is true while the operator's enrolment or retirement still lacks its wipe.
func asksErase(h *api.Host) bool {
	s := &h.Status
	return resource.ErasesToEnrol(h) || resource.IsSet(h.Spec.Retired) && (s.Used || s.LastWipe == nil || !s.LastWipe.Final)
}

func notToBeErasedYet(h *api.Host) bool { return resource.Enrolling(h) && !resource.ErasesToEnrol(h) }

// choreOf gives what an ownerless host waits for.
func (p *provisioner) choreOf(h *api.Host) chore {
	s := &h.Status
	atRest := s.Owner == nil && s.Quarantine == nil && s.Unavailable == nil && !resource.HasMaintenance(h)
	switch {
	case !atRest || resource.Leaving(h) || notToBeErasedYet(h):
		return noChore
	case asksErase(h):
		return eraseAsked
	case resource.InspectionDue(h):
		return inspectOnly
	case resource.LacksErasure(h, p.Hosts.AcceptsUnprovenWipe()):
		if obstacle := p.obstacle(h); obstacle == resource.ObstacleUnerased || obstacle == resource.ObstacleNew {
			return eraseUnproven
		}
	}
	return noChore
}

// choreUnderWay counts a failed one too, until the operator recovers or cordons the
// host: what breaks a few erases must not quarantine every free host.
func choreUnderWay(h *api.Host) chore {
	failed := h.Status.Owner == nil && h.Status.Quarantine != nil && askedByRecovery(h)
	switch {
	case !resource.Recovering(h) && (!failed || resource.IsSet(h.Spec.Cordoned)):
		return noChore
	case h.Status.Stage == api.StageToErase || resource.IsSet(h.Spec.Retired):
		return eraseAsked
	case resource.InspectionOf(h).Due && h.Status.Wipe == "":
		return inspectOnly
	}
	return eraseUnproven
}

// lane is the hosts of one type that share a limit.
type lane struct {
	chore
	hostType string
}

// eraser starts the recovery of free hosts that await a chore, a few of each type at a time.
type eraser struct {
	*provisioner
	changed reconcile.Signal

	mu      sync.Mutex
	waiting map[lane]map[string]*api.Host
	busy    map[lane]int
}

func (p *provisioner) runEraser(ctx context.Context) {
	e := &eraser{provisioner: p, changed: reconcile.NewSignal(), waiting: map[lane]map[string]*api.Host{}, busy: map[lane]int{}}
	eventlog.Watch(ctx, p.Log, e.follow)
	records.Doubts(p.Log).Watch(ctx, func(string, *records.Doubt, *records.Doubt) { e.changed.Raise() })
	reconcile.Periodic{Name: "erasing and inspecting free hosts", Logger: p.Logger, Wake: e.changed, Work: e.work}.Run(ctx)
}

func (e *eraser) follow(old, now *api.Host) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if old != nil {
		delete(e.waiting[lane{e.choreOf(old), old.Status.HostType}], old.Metadata.Name)
		if was := choreUnderWay(old); was != noChore {
			e.busy[lane{was, old.Status.HostType}]--
			e.changed.Raise()
		}
	}
	if now == nil {
		return
	}
	if is := choreUnderWay(now); is != noChore {
		e.busy[lane{is, now.Status.HostType}]++
	}
	if l := (lane{e.choreOf(now), now.Status.HostType}); l.chore != noChore {
		if e.waiting[l] == nil {
			e.waiting[l] = map[string]*api.Host{}
		}
		e.waiting[l][now.Metadata.Name] = now
		e.changed.Raise()
	}
}

// next gives the hosts for which there is room, and when to look again.
func (e *eraser) next() (due []*api.Host, pause time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	pause = idlePoll
	for l, hosts := range e.waiting {
		room := e.Config.Provisioning.MaxDeploys - e.busy[l]
		if l.chore == eraseUnproven {
			room = e.Config.Provisioning.MaxErases - e.busy[l]
		}
		for name, h := range hosts {
			if room <= 0 {
				break
			}
			switch {
			case e.choreOf(h) != l.chore:
				delete(hosts, name)
			case e.awaitsHealth(h): // which may end with no event
				pause = min(pause, max(resource.NewFor(h), time.Millisecond))
			default:
				due, room = append(due, h), room-1
			}
		}
	}
	return due, pause
}

func (p *provisioner) awaitsHealth(h *api.Host) bool {
	return p.choreOf(h) == eraseUnproven && p.obstacle(h) == resource.ObstacleNew
}

func (e *eraser) work(ctx context.Context) (time.Duration, error) {
	soon := time.Duration(e.Config.Provisioning.PollInterval)
	if due, pause := e.next(); len(due) == 0 {
		return pause, nil
	}
	if err := e.Log.Sync(ctx); err != nil || records.InDoubt(e.Log) {
		return soon, err
	}
	due, pause := e.next()
	var writers errgroup.Group
	writers.SetLimit(inventoryWriters)
	for _, h := range due {
		writers.Go(func() error {
			_, err := eventlog.Update(ctx, e.Log.Declare(eraserWrites), api.Fleet, h.Metadata.Name, e.beginChore)
			if errors.Is(err, eventlog.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return soon, err
	}
	return pause, nil
}

func (p *provisioner) beginChore(h *api.Host) (events.What, error) {
	c := api.Condition{Type: api.ConditionRecovered, Status: api.False, Reason: "EraseDue"}
	switch chore := p.choreOf(h); {
	case chore == noChore || p.awaitsHealth(h):
		return events.Progressed, nil
	case chore == eraseUnproven:
		c.Message = "it was used and has no evidence of an erase, so it is erased before its next tenant"
	case chore == inspectOnly:
		c.Reason, c.Message = reasonInspecting, "it is inspected before its next tenant"
	case h.Status.Stage == api.StageToErase:
		c.Message = "it is inspected and erased for its enrolment"
	default:
		c.Message = "it is erased for its retirement"
	}
	// The proof of a last wipe names the disks, so they are looked at first.
	if resource.InspectionDue(h) || h.Status.Stage == api.StageToErase || asksErase(h) && resource.InspectionOf(h).Serial > 0 {
		resource.AskInspection(h)
	}
	beginRecovery(h)
	resource.SetCondition(h, c)
	return events.Progressed, nil
}
