package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/pkg/api"
)

type scaleRun struct {
	batch
	replicas, hostType string
	name               string
	// sizes are those asked for. A bare COUNT is a single size with no host type.
	sizes []api.HostSet
}

func scaleCommand() *cobra.Command {
	var c scaleRun
	cmd := &cobra.Command{
		Use:   "scale [instancepool] NAME COUNT|TYPE=COUNT...",
		Short: "Set the size of an instance pool",
		Long:  "Set the size of an instance pool. A pool with several host types needs the type named.",
		Example: `  metalbus scale workers 5 --wait
  metalbus scale instancepool workers --replicas 5 --type small
  metalbus scale workers small=5 large=2`,
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: namesOf(1, poolKind),
	}
	cmd.Flags().StringVar(&c.replicas, "replicas", "", "the `COUNT` of members")
	cmd.Flags().StringVar(&c.hostType, "type", "", "the host `TYPE` that COUNT is for")
	c.addFlags(cmd, "the pool is ready, and the members that leave are gone")
	return clientCommand(cmd, c.parse, c.run)
}

func (c *scaleRun) parse(args []string) (err error) {
	if c.replicas != "" {
		args = append(args, c.replicas)
	}
	if kind, err := parseKind(args[0]); err == nil && len(args) > 2 && !strings.Contains(args[1], "=") {
		if kind != poolKind {
			return fmt.Errorf("only an InstancePool can be scaled, not %s", kind.Plural())
		}
		args = args[1:]
	}
	if c.name, err = parseName(poolKind, args[0]); err != nil {
		return err
	}
	if len(args) < 2 {
		return errors.New("give the size: scale NAME 5, or scale NAME --replicas 5")
	}
	for _, arg := range args[1:] {
		hostType, count, typed := strings.Cut(arg, "=")
		if !typed {
			hostType, count = c.hostType, arg
		}
		replicas, err := strconv.Atoi(count)
		if err != nil || replicas < 0 {
			return fmt.Errorf("%q is no size: want a whole number from 0, or TYPE=COUNT", arg)
		}
		if len(args) > 2 && hostType == "" || indexOfType(c.sizes, hostType) >= 0 {
			return errors.New("give one size, or one TYPE=COUNT for each type")
		}
		c.sizes = append(c.sizes, api.HostSet{HostType: hostType, Replicas: replicas})
	}
	return nil
}

func (c *scaleRun) run(ctx context.Context, s *session) error {
	return c.editPool(ctx, s, c.name, func(pool *api.InstancePool) (map[string]any, error) {
		sets, err := resize(pool.Spec.HostSets, c.sizes)
		return map[string]any{"hostSets": sets}, err
	})
}

// editPool changes one pool, as a batch of one request.
func (b *batch) editPool(ctx context.Context, s *session, name string, change func(*api.InstancePool) (map[string]any, error)) error {
	t, err := s.find(ctx, poolKind, name)
	if err != nil {
		return err
	}
	_, err = b.run(ctx, s.out, 1, func(ctx context.Context, _ int) (accepted, error) { return edit(ctx, t, change) })
	return err
}

// resize adds no host set, so that a mistyped type is an error.
func resize(sets, sizes []api.HostSet) ([]api.HostSet, error) {
	sets = slices.Clone(sets)
	var types []string
	for _, set := range sets {
		types = append(types, set.HostType)
	}
	for _, size := range sizes {
		i := indexOfType(sets, size.HostType)
		if size.HostType == "" && len(sets) == 1 {
			i = 0
		}
		if i < 0 {
			return nil, usageError("name one of the pool's host types (%s), as TYPE=COUNT; apply a manifest to add one", cmp.Or(strings.Join(types, ", "), "it has none"))
		}
		sets[i].Replicas = size.Replicas
	}
	return sets, nil
}

func indexOfType(sets []api.HostSet, hostType string) int {
	return slices.IndexFunc(sets, func(set api.HostSet) bool { return set.HostType == hostType })
}
