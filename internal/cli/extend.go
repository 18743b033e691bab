package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type extendRun struct {
	kinds []api.Kind
	name  string
	by    time.Duration
}

// expiringKinds are those that have a spec.expiresAt.
func expiringKinds() []api.Kind {
	return slices.DeleteFunc(api.Kinds(), func(kind api.Kind) bool { return !kinds.Of(kind).Expires })
}

func extendCommand() *cobra.Command {
	var e extendRun
	return clientCommand(&cobra.Command{
		Use:   "extend [KIND] NAME DURATION",
		Short: "Put off the expiry of an instance, a pool or a reservation",
		Long:  "Add DURATION to the expiresAt of an instance, a pool or a reservation, or to now if that has passed.\nKIND is needed only if several have the name.",
		Example: `  metalbus extend web-1 8h
  metalbus extend instancepool workers 90m`,
		Args: cobra.RangeArgs(2, 3), ValidArgsFunction: namesOf(1, expiringKinds()...),
	}, e.parse, e.run)
}

func (e *extendRun) parse(args []string) (err error) {
	e.kinds = expiringKinds()
	if kind, name, paired := strings.Cut(args[0], "/"); paired && len(args) == 2 {
		args = []string{kind, name, args[1]}
	}
	if len(args) == 3 {
		kind, err := parseKind(args[0])
		if err != nil {
			return err
		}
		if !slices.Contains(e.kinds, kind) {
			return fmt.Errorf("%s do not expire", kind.Plural())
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
		current := kinds.For(o).ExpiresAt(o)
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
		if kind.Fleet && !s.operator() && len(e.kinds) > 1 {
			continue // a tenant reads its reservations, and cannot extend them
		}
		t, _, err := s.get(ctx, kind, e.name)
		if err == nil {
			found = append(found, t)
		} else if len(e.kinds) == 1 || !client.HasCode(err, events.CodeNotFound) {
			return target{}, err
		}
	}
	switch len(found) {
	case 0:
		return target{}, refusal(instanceKind, e.name, events.CodeNotFound, "not found, nor is anything else of that name that expires")
	case 1:
		return found[0], nil
	}
	return target{}, usageError("%s is the name of several kinds: use `extend %s NAME` or `extend %s NAME`", e.name, found[0].kind.Token(), found[1].kind.Token())
}
