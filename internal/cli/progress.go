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

// errand is one resource on its way to a goal.
type errand struct {
	accepted
	last    api.Object
	shown   string
	reached bool
}

// progress prints the steps of errands.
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
	byTenant, all := map[string][]*errand{}, []*errand{}
	for _, request := range requests {
		e := &errand{accepted: request}
		all, byTenant[e.client.Tenant()] = append(all, e), append(byTenant[e.client.Tenant()], e)
		p.width = max(p.width, len(e.label))
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, errands := range byTenant {
		group.Go(func() error { return p.follow(groupCtx, errands) })
	}
	err := group.Wait()
	if err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	lines := []string{fmt.Sprintf("timed out after %s; the work goes on", time.Since(start).Round(100*time.Millisecond))}
	for _, e := range all {
		if !e.reached && e.last != nil {
			_, text := obstacle(e.last)
			lines = append(lines, fmt.Sprintf("%s is %s, waiting: %s", e.label, e.last.Common().Phase, printable(text)))
		}
	}
	return &exitError{code: exitTimeout, err: errors.New(strings.Join(lines, "\n"))}
}

// follow takes a cursor before it reads each resource's history, so that the
// watch from that cursor leaves no gap.
func (p *progress) follow(ctx context.Context, errands []*errand) error {
	c := errands[0].client
	_, cursor, err := c.List(ctx, errands[0].kind, client.ListOptions{})
	if err != nil {
		return err
	}
	open := map[[2]string]*errand{}
	for _, e := range errands {
		if err := p.catchUp(ctx, e); err != nil {
			return err
		}
		if !e.reached {
			open[[2]string{e.kind.Token(), e.name}] = e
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
func (p *progress) catchUp(ctx context.Context, e *errand) (err error) {
	var history []events.Event
	for event, err := range e.client.Replay(ctx, client.Filter{Kind: e.kind, Name: e.name}) {
		if err != nil {
			return err
		}
		history = append(history, event)
	}
	if len(history) == 0 {
		e.reached, err = e.goal().Reached(nil)
		return err
	}
	first := slices.IndexFunc(history, func(event events.Event) bool { return event.CorrelationID == e.outcome.ID })
	if first < 0 {
		first = len(history) - 1
	}
	for i := first; i < len(history) && err == nil; i++ {
		err = p.step(e, history[i], i == len(history)-1)
	}
	return err
}

// step shows an event unless it is old or says nothing new.
func (p *progress) step(e *errand, event events.Event, judge bool) error {
	o, err := event.Object()
	if err != nil {
		return err
	}
	meta := o.Head().Metadata
	if e.last != nil && meta.UID == e.outcome.UID && meta.Revision <= e.last.Head().Metadata.Revision {
		return nil
	}
	if meta.UID == e.outcome.UID {
		e.last = o
		p.show(e, event.What(), o)
	}
	if judge {
		e.reached, err = e.goal().Reached(o)
	}
	return err
}

func (p *progress) show(e *errand, what events.What, o api.Object) {
	text := detail(what, o)
	if what == events.Progressed {
		if o.Common().ObservedGeneration < o.Head().Metadata.Generation || text == e.shown {
			return
		}
		if e.shown, what = text, "waiting"; text == "" {
			what = events.What(strings.ToLower(string(o.Common().Phase)))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	line := fmt.Sprintf("%7.1fs  %-*s  %-18s  %s", time.Since(p.start).Seconds(), p.width, e.label, what, text)
	fmt.Fprintln(p.out, printable(strings.TrimRight(line, " ")))
}
