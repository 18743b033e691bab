package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type extendRun struct {
	kinds []api.Kind
	name  string
	by    time.Duration
}

func extendCommand() *cobra.Command {
	var e extendRun
	return clientCommand(&cobra.Command{
		Use:   "extend [KIND] NAME DURATION",
		Short: "Put off the expiry of an instance or a pool",
		Long:  "Add DURATION to the expiresAt of an instance or a pool, or to now if that has passed.\nKIND is needed only if both have the name.",
		Example: `  metalbus extend web-1 8h
  metalbus extend instancepool workers 90m`,
		Args: cobra.RangeArgs(2, 3), ValidArgsFunction: namesOf(1, instanceKind, poolKind),
	}, e.parse, e.run)
}

func (e *extendRun) parse(args []string) (err error) {
	e.kinds = []api.Kind{instanceKind, poolKind}
	if len(args) == 3 {
		kind, err := parseKind(args[0])
		if err != nil {
			return err
		}
		if !slices.Contains(e.kinds, kind) {
			return fmt.Errorf("only instances and pools expire, not %s", kind.Plural())
		}
		e.kinds, args = []api.Kind{kind}, args[1:]
	}
	e.name = args[0]
	if e.by, err = time.ParseDuration(args[1]); err != nil || e.by <= 0 {
		return fmt.Errorf("%q is no duration above zero: write it like 90m, 8h or 72h", args[1])
	}
	return nil
}

func (e *extendRun) run(ctx context.Context, s *session) error {
	t, err := e.find(ctx, s)
	if err != nil {
		return err
	}
	var until time.Time
	_, err = edit(ctx, t, func(o api.Object) (map[string]any, error) {
		current := expiry(o)
		if current == nil {
			return nil, refusal(t.kind, t.name, events.CodeInvalid, "it does not expire; set spec.expiresAt if it should")
		}
		if until = current.Add(e.by); current.Before(time.Now()) {
			until = time.Now().Add(e.by).UTC().Truncate(time.Second)
		}
		return map[string]any{"expiresAt": until}, nil
	})
	if err == nil {
		fmt.Fprintln(s.out, t.label, "now expires at", until.Format(time.RFC3339))
	}
	return err
}

func (e *extendRun) find(ctx context.Context, s *session) (target, error) {
	var found []target
	for _, kind := range e.kinds {
		t, _, err := s.get(ctx, kind, e.name)
		if err == nil {
			found = append(found, t)
		} else if len(e.kinds) == 1 || !client.HasCode(err, events.CodeNotFound) {
			return target{}, err
		}
	}
	switch len(found) {
	case 0:
		return target{}, refusal(instanceKind, e.name, events.CodeNotFound, "not found, nor is a pool of that name")
	case 1:
		return found[0], nil
	}
	return target{}, usageError("%s is both an instance and a pool: use `extend instance NAME` or `extend instancepool NAME`", e.name)
}

func expiry(o api.Object) *time.Time {
	if pool, ok := o.(*api.InstancePool); ok {
		return pool.Spec.ExpiresAt
	}
	return o.(*api.Instance).Spec.ExpiresAt
}
