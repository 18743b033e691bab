package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type waitRun struct {
	selection
	manifests
	wanted  []string
	until   waitCondition
	timeout time.Duration

	mu sync.Mutex
	// open has, by its label, each resource that is still waited for, as it was last seen.
	open map[string]api.Object
}

func waitCommand() *cobra.Command {
	w := waitRun{open: map[string]api.Object{}}
	cmd := &cobra.Command{
		Use:   "wait (KIND NAME... | KIND/NAME... | KIND [-l SELECTOR] | -f FILE) --for CONDITION",
		Short: "Wait until resources are in some state",
		Long: `Wait until every resource is as --for says:

  condition=TYPE[=STATUS]  it has the condition, True by default, for its present spec
  jsonpath={PATH}[=VALUE]  the field has that value, or any value
  create                   it exists
  delete                   it is gone

The wait ends early if a resource is deleted, or fails while Ready is waited for.`,
		Example: `  metalbus wait instance/web-1 --for condition=Ready
  metalbus wait instances -l tier=web --for jsonpath='{.status.phase}'=Stopped --timeout 10m
  metalbus wait -f examples/two-tier --for delete`,
		ValidArgsFunction: kindThenNames(math.MaxInt),
	}
	w.addFlag(cmd, "wait for all that now matches")
	w.addFlags(cmd)
	cmd.Flags().StringArrayVar(&w.wanted, "for", nil, "the `CONDITION` to wait for")
	cmd.Flags().DurationVar(&w.timeout, "timeout", defaultWait, "give up after this long; 0 looks once")
	return clientCommand(cmd, func(args []string) (err error) {
		switch {
		case len(w.wanted) != 1:
			return errors.New("give --for once, as in --for condition=Ready or --for delete")
		case w.timeout < 0:
			return errors.New("--timeout cannot be negative")
		case len(w.files) > 0 && len(args)+len(w.given) > 0:
			return errors.New("give either resources or -f FILE")
		}
		if w.until, err = parseWaitCondition(w.wanted[0]); err != nil {
			return err
		}
		if len(w.files) > 0 {
			return w.load(cmd.InOrStdin())
		}
		return w.parse(args)
	}, w.run)
}

func (w *waitRun) run(ctx context.Context, s *session) error {
	targets, err := w.targets(ctx, s)
	if err != nil {
		return err
	}
	// One watch serves all of a tenant's resources of one kind.
	groups := map[[2]string][]target{}
	for _, t := range targets {
		key := [2]string{t.client.Tenant(), t.kind.Name}
		groups[key], w.open[t.label] = append(groups[key], t), nil
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(w.timeout, defaultWait))
	defer cancel()
	group, groupCtx := errgroup.WithContext(limited)
	for _, targets := range groups {
		group.Go(func() error { return w.follow(groupCtx, s, targets) })
	}
	if err := group.Wait(); len(w.open) == 0 || err != nil && !errors.Is(limited.Err(), context.DeadlineExceeded) {
		return err
	}
	lines := []string{fmt.Sprintf("timed out after %s", w.timeout)}
	for _, label := range slices.Sorted(maps.Keys(w.open)) {
		if o := w.open[label]; o == nil {
			lines = append(lines, label+" was not seen")
		} else {
			_, why := obstacle(o)
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", label, o.Common().Phase, printable(why)), ": "))
		}
	}
	return &exitError{code: exitTimeout, err: errors.New(strings.Join(lines, "\n"))}
}

func (w *waitRun) targets(ctx context.Context, s *session) (targets []target, _ error) {
	if len(w.files) > 0 {
		return s.place(w.documents)
	}
	for _, one := range w.named {
		t, err := s.find(ctx, one.kind, one.name)
		switch missing := client.HasCode(err, events.CodeNotFound); {
		case missing && w.until.deleted:
			fmt.Fprintln(s.out, printable(one.kind.Token()+" "+one.name), "condition met")
		case missing && w.until.created:
			return nil, usageError("say with --tenant where %s %s is to appear", one.kind.Token(), one.name)
		case err != nil:
			return nil, err
		default:
			targets = append(targets, t)
		}
	}
	if len(w.named) > 0 {
		return targets, nil
	}
	all, err := w.read(ctx, s)
	if err == nil && len(all) == 0 && !w.until.deleted {
		return nil, &exitError{code: exitRejected, err: errors.New(w.none())}
	}
	for _, f := range all {
		targets = append(targets, f.target)
	}
	return targets, err
}

// follow judges targets, which are of one tenant and one kind, until none is open.
func (w *waitRun) follow(ctx context.Context, s *session, targets []target) error {
	c, kind := targets[0].client, targets[0].kind
	items, cursor, err := c.List(ctx, kind, client.ListOptions{})
	if err != nil {
		return err
	}
	listed, open := map[string]client.Resource{}, map[string]target{}
	for _, item := range items {
		listed[item.Object.Head().Metadata.Name] = item
	}
	for _, t := range targets {
		item := listed[t.name]
		if item.Object == nil && !w.until.created && !w.until.deleted {
			return refusal(kind, t.name, events.CodeNotFound, "it does not exist; --for create waits until it does")
		}
		if item.Object != nil && t.uid == "" {
			t.uid = item.Object.Head().Metadata.UID
		}
		if met, err := w.judge(s, t, item); err != nil {
			return err
		} else if !met {
			open[t.name] = t
		}
	}
	if len(open) == 0 || w.timeout == 0 {
		return nil
	}
	for item, err := range changes(ctx, c, client.Filter{Kind: kind, Cursor: cursor}, items) {
		if err != nil {
			return err
		}
		meta := item.Object.Head().Metadata
		// The first changes may be older than the list, or be those of an earlier namesake.
		t, isOpen := open[meta.Name]
		if !isOpen || t.uid != "" && t.uid != meta.UID || isOlder(item, listed[meta.Name]) {
			continue
		}
		if met, err := w.judge(s, t, item); err != nil {
			return err
		} else if met {
			delete(open, t.name)
		}
		if len(open) == 0 {
			break
		}
	}
	return nil
}

func isOlder(item, than client.Resource) bool {
	return than.Object != nil && item.Object.Head().Metadata.Revision < than.Object.Head().Metadata.Revision
}

func (w *waitRun) judge(s *session, t target, item client.Resource) (bool, error) {
	met, err := w.until.met(t, item)
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, open := w.open[t.label]; open && met {
		delete(w.open, t.label)
		fmt.Fprintln(s.out, t.label, "condition met")
	} else if open {
		w.open[t.label] = item.Object
	}
	return met, err
}
