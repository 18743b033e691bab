package invariants

import (
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
)

// Accounts are what the operator is told by `audit`, `audit --verify` and `usage`,
// at a time when the rest of the evidence is not changing.
type Accounts struct {
	Trail        []events.AuditEntry
	Verification events.Verification
	// Usage is that of all time.
	Usage events.Usage
}

// spell is a host's custody, or a run of an instance's clock. to is zero while it lasts.
type spell struct {
	tenure
	from, to time.Time
	// quarantined is true if the host was put in quarantine with it.
	quarantined bool
}

// covers allows for the trail's times, which are rounded down to milliseconds.
func (s *spell) covers(at time.Time) bool {
	return !at.Before(s.from) && (s.to.IsZero() || at.Before(s.to.Add(time.Millisecond)))
}

// ledger is what the trail alone says.
type ledger struct {
	// custody is by host, and clocks are by instance uid, oldest first.
	custody, clocks map[string][]*spell
	wipes           []events.AuditEntry
	// counts go by the type and the uid of an entry.
	counts map[[2]string]int
}

func checkAccounts(e Evidence, log *history, v *violations) {
	if e.Accounts == nil || len(e.Later) > 0 {
		return
	}
	for _, problem := range e.Accounts.Verification.Problems {
		v.add(11, "the chain is broken: %s", problem)
	}
	l := readTrail(e.Accounts.Trail, v)
	l.checkJournal(e.Journal, v)
	l.checkLog(log, v)
	l.checkUsage(e.Accounts.Usage, v)
}

func readTrail(trail []events.AuditEntry, v *violations) *ledger {
	l := &ledger{custody: map[string][]*spell{}, clocks: map[string][]*spell{}, counts: map[[2]string]int{}}
	follow := func(spells map[string][]*spell, key string, e events.AuditEntry, begins bool) {
		switch open := openOf(spells[key]); {
		case begins && open == nil:
			spells[key] = append(spells[key], &spell{tenure: tenure{e.Host, e.UID}, from: e.Time})
		case !begins && open != nil && open.tenure == tenure{e.Host, e.UID}:
			open.to = e.Time
		default:
			v.add(11, "entry %d, %s of %s on %s, does not follow from those before it", e.Number, e.Type, e.Name, e.Host)
		}
	}
	for _, e := range trail {
		l.counts[[2]string{e.Type, e.UID}]++
		if e.Found {
			v.add(11, "entry %d, %s of %s, was only found afterwards", e.Number, e.Type, e.Name)
		}
		switch e.Type {
		case events.AuditHostClaimed, events.AuditHostReleased:
			follow(l.custody, e.Host, e, e.Type == events.AuditHostClaimed)
		case events.AuditUsageStarted, events.AuditUsageStopped:
			if e.Kind == "instance" {
				follow(l.clocks, e.UID, e, e.Type == events.AuditUsageStarted)
			}
		case events.AuditHostQuarantined:
			if spells := l.custody[e.Host]; len(spells) > 0 {
				spells[len(spells)-1].quarantined = true
			}
		case events.AuditHostWiped:
			l.wipes = append(l.wipes, e)
		}
	}
	return l
}

func openOf(spells []*spell) *spell {
	if len(spells) == 0 || !spells[len(spells)-1].to.IsZero() {
		return nil
	}
	return spells[len(spells)-1]
}

// checkJournal holds custody, wipes and the start of each clock against what the rack did.
func (l *ledger) checkJournal(journal []*hardware.Action, v *violations) {
	byHost, user := map[string][]*hardware.Action{}, map[string]*hardware.Action{}
	for _, a := range journal {
		byHost[a.Host] = append(byHost[a.Host], a)
		stamp := StampOf(a)
		if stamp.UID == "" {
			continue
		}
		if !l.had(tenure{a.Host, stamp.UID}, a.At) {
			v.add(11, "%s had a %s for %s/%s, which the trail does not show as its holder then (action %d)", a.Host, a.Kind, stamp.Tenant, stamp.Name, a.Seq)
		}
		if a.Kind == hardware.Deploy && !slices.ContainsFunc(l.clocks[stamp.UID], func(s *spell) bool { return s.host == a.Host && !s.from.After(a.At) }) {
			v.add(11, "%s was deployed for %s/%s before its clock had started (action %d)", a.Host, stamp.Tenant, stamp.Name, a.Seq)
		}
		if a.Kind != hardware.Boot {
			continue
		}
		if last := user[a.Host]; last != nil && StampOf(last).UID != stamp.UID && !slices.ContainsFunc(l.wipes, func(w events.AuditEntry) bool {
			return w.Host == a.Host && w.Wipe.FinishedAt.After(last.At) && w.Wipe.FinishedAt.Before(a.At)
		}) {
			v.add(11, "%s passed to %s/%s, and the trail has no wipe before that (action %d)", a.Host, stamp.Tenant, stamp.Name, a.Seq)
		}
		user[a.Host] = a
	}
	for _, w := range l.wipes {
		var last *hardware.Action
		for _, a := range byHost[w.Host] {
			if (a.Kind == hardware.Wipe || a.Kind == hardware.Boot) && a.At.Before(w.Wipe.FinishedAt) {
				last = a
			}
		}
		if !w.Wipe.Unproven && (last == nil || last.Kind != hardware.Wipe) {
			v.add(11, "entry %d has a wipe of %s that the rack did not make", w.Number, w.Host)
		}
	}
}

// had also holds from a quarantine until the next instance, as the node keeps its stamp until it is recovered.
func (l *ledger) had(t tenure, at time.Time) bool {
	spells := l.custody[t.host]
	for n, s := range spells {
		if s.tenure != t || at.Before(s.from) {
			continue
		}
		taken := slices.ContainsFunc(spells[n+1:], func(later *spell) bool {
			return len(l.clocks[later.uid]) > 0 && later.from.Add(time.Millisecond).Before(at)
		})
		if s.covers(at) || s.quarantined && !taken {
			return true
		}
	}
	return false
}

// checkLog finds what is missing or doubled, by the resources' own last events.
func (l *ledger) checkLog(log *history, v *violations) {
	for uid, o := range log.last {
		key := resource.KeyOf(o)
		if host, isHost := o.(*api.Host); isHost {
			if open := openOf(l.custody[key.Name]); log.named[key] == o && (open == nil && ownerUID(host) != "" || open != nil && open.uid != ownerUID(host)) {
				v.add(11, "the trail has %+v as the custody of %s, and the log has %q", open, key.Name, ownerUID(host))
			}
			continue
		}
		if made, ended := l.counts[[2]string{key.Kind + ".created", uid}], l.counts[[2]string{key.Kind + ".deleted", uid}]; made != 1 || ended > 1 || (ended == 1) != resource.Deleted(o) {
			v.add(11, "%s has %d entries of its creation and %d of its end", key, made, ended)
		}
		if i, ok := o.(*api.Instance); ok {
			if runs := i.Status.Host != nil && i.Status.Leaving == "" && !resource.Deleting(i); runs != (openOf(l.clocks[uid]) != nil) {
				v.add(11, "the clock of %s should run: %t", key, runs)
			}
		}
	}
}

// checkUsage rebuilds each instance's time, which must lie within its custody of the host.
func (l *ledger) checkUsage(usage events.Usage, v *violations) {
	difference := map[tenure]time.Duration{}
	for _, spells := range l.clocks {
		for _, s := range spells {
			to := s.to
			if to.IsZero() {
				to = usage.To
			}
			difference[s.tenure] += to.Sub(s.from)
			if !slices.ContainsFunc(l.custody[s.host], func(c *spell) bool { return c.tenure == s.tenure && !s.from.Before(c.from) && c.covers(to) }) {
				v.add(11, "the clock of %s ran on %s outside its custody", s.uid, s.host)
			}
		}
	}
	for _, line := range usage.Lines {
		if line.Kind == "instance" {
			difference[tenure{line.Host, line.UID}] -= time.Duration(line.Hours * float64(time.Hour)).Round(time.Millisecond)
		}
	}
	for t, missing := range difference {
		if missing != 0 {
			v.add(11, "the usage of %s on %s lacks %s of what the trail shows", t.uid, t.host, missing)
		}
	}
}
