package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// awaited is one resource on its way to a goal.
type awaited struct {
	accepted
	last    api.Object
	shown   string
	reached bool
}

// progress prints the steps of the awaited resources.
type progress struct {
	mu    sync.Mutex
	out   io.Writer
	start time.Time
	width int
}

// awaitGoals returns when all goals are reached, or one is out of reach. It
// keeps one watch for each tenant, however many resources there are.
func awaitGoals(ctx context.Context, out io.Writer, start time.Time, requests []accepted) error {
	p := &progress{out: out, start: start}
	byTenant, all := map[string][]*awaited{}, []*awaited{}
	for _, request := range requests {
		a := &awaited{accepted: request}
		all, byTenant[a.client.Tenant()] = append(all, a), append(byTenant[a.client.Tenant()], a)
		p.width = max(p.width, len(a.label))
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, resources := range byTenant {
		group.Go(func() error { return p.follow(groupCtx, resources) })
	}
	err := group.Wait()
	if err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	lines := []string{fmt.Sprintf("timed out after %s; the work goes on", time.Since(start).Round(100*time.Millisecond))}
	for _, a := range all {
		if !a.reached && a.last != nil {
			_, text := obstacle(a.last)
			lines = append(lines, fmt.Sprintf("%s is %s, waiting: %s", a.label, a.last.Common().Phase, printable(text)))
		}
	}
	return &exitError{code: exitTimeout, err: errors.New(strings.Join(lines, "\n"))}
}

// follow takes a cursor before it reads each resource's history, so that the
// watch from that cursor leaves no gap.
func (p *progress) follow(ctx context.Context, resources []*awaited) error {
	c := resources[0].client
	_, cursor, err := c.List(ctx, resources[0].kind, client.ListOptions{})
	if err != nil {
		return err
	}
	open := map[[2]string]*awaited{}
	for _, a := range resources {
		if err := p.catchUp(ctx, a); err != nil {
			return err
		}
		if !a.reached {
			open[[2]string{a.kind.Token(), a.name}] = a
		}
	}
	if len(open) == 0 {
		return nil
	}
	for event, err := range c.Watch(ctx, client.Filter{Cursor: cursor}) {
		if err != nil {
			return err
		}
		key := [2]string{event.Kind(), event.Subject}
		if open[key] == nil {
			continue
		}
		if err := p.step(open[key], event, true); err != nil {
			return err
		}
		if open[key].reached {
			if delete(open, key); len(open) == 0 {
				break
			}
		}
	}
	return nil
}

// catchUp shows what has happened since the request, or else the last event.
func (p *progress) catchUp(ctx context.Context, a *awaited) (err error) {
	var history []events.Event
	for event, err := range a.client.Replay(ctx, client.Filter{Kind: a.kind, Name: a.name}) {
		if err != nil {
			return err
		}
		history = append(history, event)
	}
	if len(history) == 0 {
		a.reached, err = a.goal().Reached(nil)
		return err
	}
	first := slices.IndexFunc(history, func(event events.Event) bool { return event.CorrelationID == a.outcome.ID })
	if first < 0 {
		first = len(history) - 1
	}
	for i := first; i < len(history) && err == nil; i++ {
		err = p.step(a, history[i], i == len(history)-1)
	}
	return err
}

// step shows an event unless it is old or says nothing new. With judge it also
// decides whether the goal is reached, which only the latest event may.
func (p *progress) step(a *awaited, event events.Event, judge bool) error {
	o, err := event.Object()
	if err != nil {
		return err
	}
	meta := o.Head().Metadata
	if a.last != nil && meta.UID == a.outcome.UID && meta.Revision <= a.last.Head().Metadata.Revision {
		return nil
	}
	if meta.UID == a.outcome.UID {
		a.last = o
		p.show(a, event.What(), o)
	}
	if judge {
		a.reached, err = a.goal().Reached(o)
	}
	return err
}

func (p *progress) show(a *awaited, what events.What, o api.Object) {
	text := detail(what, o)
	if what == events.Progressed {
		if speaksOfOldSpec(o) || text == a.shown {
			return
		}
		_, waitsFor := obstacle(o)
		if a.shown, what = text, "waiting"; waitsFor == "" {
			what = events.What(strings.ToLower(string(o.Common().Phase)))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	line := fmt.Sprintf("%7.1fs  %-*s  %-18s  %s", time.Since(p.start).Seconds(), p.width, a.label, what, text)
	fmt.Fprintln(p.out, printable(strings.TrimRight(line, " ")))
}
