package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/findings"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const (
	tallyInterval = 500 * time.Millisecond
	// mendingTime is how long a row that was corrected may still show its earlier fault.
	mendingTime = time.Minute
)

// enrolments follows the imported hosts.
type enrolments struct {
	mu    sync.Mutex
	hosts map[string]*api.Host
	// mending has the hosts that the import has changed, as they were before.
	mending map[string]*api.Host
	// shown has each host's last problem that was printed.
	shown map[string]string
}

// await prints a count of the hosts by step whenever that changes, and each problem once.
func (r *importRun) await(ctx context.Context, s *session, start time.Time, results map[string]events.Result) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := s.scope(hostKind)
	hosts, cursor, err := listByName[*api.Host](ctx, c)
	if err != nil {
		return err
	}
	e := &enrolments{hosts: map[string]*api.Host{}, mending: map[string]*api.Host{}, shown: map[string]string{}}
	for name, result := range results {
		if e.hosts[name] = hosts[name]; result == events.ResultUpdated {
			e.mending[name] = r.hosts[name]
		}
	}
	failed := make(chan error, 1)
	go func() { failed <- e.follow(ctx, c, cursor) }()
	say := func(text string) { fmt.Fprintf(s.out, "%7.1fs  %s\n", time.Since(start).Seconds(), printable(text)) }
	for last, sent := "", time.Now(); ; {
		counts, open, stuck := e.count(time.Since(sent) < mendingTime, say)
		if now := tally(counts); now != last {
			last = now
			say(now)
		}
		switch {
		case open == 0 && stuck == 0:
			return nil
		case open == 0:
			return &exitError{code: exitFailed, err: fmt.Errorf("%s you: `metalbus doctor` says what to do", english.Plural(stuck, "host needs", "hosts need"))}
		case r.timeout > 0 && time.Since(start) > r.timeout:
			return &exitError{code: exitTimeout, err: fmt.Errorf("timed out after %s; the work goes on", r.timeout)}
		}
		select {
		case err := <-failed:
			return err
		case <-time.After(tallyInterval):
		}
	}
}

func (e *enrolments) follow(ctx context.Context, c *client.Client, cursor string) error {
	for event, err := range c.Watch(ctx, client.Filter{Kind: hostKind, Cursor: cursor}) {
		var o api.Object
		if err == nil {
			o, err = event.Object()
		}
		if err != nil {
			return err
		}
		e.mu.Lock()
		if h, now := e.hosts[event.Subject], o.(*api.Host); h != nil && h.Metadata.UID == now.Metadata.UID && h.Metadata.Revision < now.Metadata.Revision {
			e.hosts[event.Subject] = now
		}
		e.mu.Unlock()
	}
	return errors.New("the hosts' events have ended")
}

func (e *enrolments) count(patient bool, say func(string)) (counts map[string]int, open, stuck int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	counts = map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(e.hosts)) {
		h := e.hosts[name]
		if h == nil || resource.Deleting(h) {
			counts["deleted"]++
			continue
		}
		problems := obstacles(h)
		if before := e.mending[name]; before != nil && patient && len(problems) > 0 && slices.Equal(problems, obstacles(before)) {
			counts["being tried again"]++
			open++
			continue
		}
		if len(problems) > 0 {
			if problem := fmt.Sprintf("host %s: %s (%s)", name, problems[0].Problem, problems[0].Reason); problem != e.shown[name] {
				e.shown[name] = problem
				say(problem)
			}
			counts["stuck"]++
			stuck++
			continue
		}
		step, settled := enrolmentStep(h)
		if counts[step]++; !settled {
			open++
		}
	}
	return counts, open, stuck
}

// obstacles leaves out the wait for adoption, which is the goal of an import with --adopt.
func obstacles(h *api.Host) []events.Finding {
	if h.Status.Stage == api.StageToAdopt && !orZero(h.Status.Enrolment).Amending {
		settled := *h
		settled.Status.Conditions = slices.DeleteFunc(slices.Clone(h.Status.Conditions), func(c api.Condition) bool { return c.Type == api.ConditionEnrolled })
		h = &settled
	}
	return findings.Of(h)
}

func enrolmentStep(h *api.Host) (step string, settled bool) {
	switch s := &h.Status; {
	case s.ExternalID != "" && h.Spec.BMC != nil && !resource.Leaving(h) && (s.Enrolment == nil || s.Enrolment.Digest != resource.IdentityDigest(h)):
		return "verifying", false
	case s.Stage == api.StageToAdopt:
		return "awaiting adoption", true
	case s.Phase == api.PhaseEnrolling && s.Stage != api.StageToErase:
		return strings.ToLower(string(cmp.Or(s.Stage, api.StageRegistering))), false
	default:
		moving := resource.Enrolling(h) || resource.Recovering(h) || s.Phase == api.PhaseInspecting
		return strings.ToLower(string(s.Phase)), !moving
	}
}
