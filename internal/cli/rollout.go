package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/pkg/api"
)

type rolloutRun struct {
	batch
	name, given    string
	maxUnavailable *api.CountOrPercent
}

func rolloutCommand() *cobra.Command {
	var c rolloutRun
	cmd := &cobra.Command{
		Use:   "rollout NAME",
		Short: "Reinstall the outdated members of an instance pool",
		Long: `Reinstall the members of an instance pool that lack what its spec.instance now asks for, a few at a time.
This erases their root disks. It stops at the first member that fails.`,
		Example: "  metalbus rollout workers --wait\n  metalbus rollout workers --max-unavailable 10%",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: namesOf(1, poolKind),
	}
	cmd.Flags().StringVar(&c.given, "max-unavailable", "", "let this `COUNT` or percentage of the members be down at once, now and in later rollouts")
	c.addFlags(cmd, "the rollout has ended")
	return clientCommand(cmd, c.parse, c.run)
}

func (c *rolloutRun) parse(args []string) (err error) {
	if c.name, err = parseName(poolKind, args[0]); err != nil || c.given == "" {
		return err
	}
	c.maxUnavailable = &api.CountOrPercent{}
	if err := c.maxUnavailable.UnmarshalJSON([]byte(c.given)); err != nil {
		return fmt.Errorf("--max-unavailable %w", err)
	}
	return nil
}

func (c *rolloutRun) run(ctx context.Context, s *session) error {
	return c.editPool(ctx, s, c.name, func(pool *api.InstancePool) (map[string]any, error) {
		rollout := pool.Spec.Rollout
		if rollout.Trigger++; c.maxUnavailable != nil {
			rollout.MaxUnavailable = c.maxUnavailable
		}
		fields := map[string]any{"rollout": rollout}
		if member := pool.Spec.Instance; member.Image != nil && member.Image.Name != "" {
			member.Image = &api.Image{Name: member.Image.Name} // as the catalogue has it now
			fields["instance"] = member
		}
		return fields, nil
	})
}
