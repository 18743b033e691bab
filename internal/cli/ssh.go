package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// startingFor is how long after it is ready a system may still be starting its SSH server.
const startingFor = 5 * time.Minute

type sshRun struct {
	name, user      string
	extra           []string
	private, dryRun bool
	timeout         time.Duration
}

func sshCommand() *cobra.Command {
	var r sshRun
	cmd := &cobra.Command{
		Use:   "ssh NAME [-- SSH-OPTIONS] [COMMAND]",
		Short: "Log in to an instance",
		Long: `Run ssh to the instance's external address, or else its private one, as the user
that its image names. An instance that is still being set up is waited for. The
host key is kept under a name that changes with each install, so an address that
was another server's raises no alarm. The exit code is that of ssh.`,
		Example: "  metalbus ssh web-1\n  metalbus ssh web-1 -- -i ~/.ssh/work uptime",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: namesOf(1, instanceKind),
	}
	cmd.Flags().StringVar(&r.user, "user", "", "log in as `USER` (default the image's user)")
	cmd.Flags().BoolVar(&r.private, "private", false, "use the private address, also if there is an external one")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "print the ssh command, and do not run it")
	cmd.Flags().DurationVar(&r.timeout, "timeout", defaultWait, "wait this long for the instance to be ready")
	parse := func(args []string) (err error) {
		r.extra = args[1:]
		r.name, err = parseName(instanceKind, args[0])
		return err
	}
	return clientCommand(cmd, parse, func(ctx context.Context, s *session) error {
		i, err := r.await(ctx, s)
		if err != nil {
			return err
		}
		args, err := r.arguments(i, time.Now())
		if err != nil {
			return err
		}
		if c := i.Status.Condition(api.ConditionExternallyReachable); c.Status == api.False && !r.private {
			fmt.Fprintln(s.err, "warning:", printable(c.Message))
		}
		if r.dryRun {
			_, err := fmt.Fprintln(s.out, printable("ssh "+strings.Join(args, " ")))
			return err
		}
		// A simulated instance's address may well be that of a real machine nearby.
		if s.simulated {
			return errors.New("a simulated host runs no system to log in to; --dry-run prints the command that a real one gets")
		}
		return runSSH(s.streams, args)
	})
}

// await gives the instance once it is no longer on its way up.
func (r *sshRun) await(ctx context.Context, s *session) (*api.Instance, error) {
	t, item, err := s.get(ctx, instanceKind, r.name)
	if err != nil {
		return nil, err
	}
	meta, status := item.Object.Head().Metadata, item.Object.Common()
	if status.ObservedGeneration < meta.Generation || status.Phase == api.PhasePending || status.Phase == api.PhaseProvisioning {
		waiting, cancel := context.WithTimeout(ctx, r.timeout)
		defer cancel()
		goal := accepted{target: t, power: true, outcome: events.Outcome{Kind: instanceKind.Token(), Name: meta.Name, UID: meta.UID, Generation: meta.Generation}}
		if err := awaitGoals(waiting, s.err, time.Now(), []accepted{goal}); err != nil {
			return nil, err
		}
		if item, err = t.client.Get(ctx, instanceKind, r.name); err != nil {
			return nil, err
		}
	}
	return item.Object.(*api.Instance), nil
}

func (r *sshRun) arguments(i *api.Instance, now time.Time) ([]string, error) {
	status, address := &i.Status, i.Status.PrimaryAddress
	if !r.private {
		address = cmp.Or(status.ExternalAddress, address)
	}
	switch {
	case status.Phase == api.PhaseStopped:
		return nil, refusal(instanceKind, r.name, events.CodeConflict, "it is stopped: use `metalbus start`")
	case address == "":
		_, why := obstacle(i)
		return nil, refusal(instanceKind, r.name, events.CodeConflict, "it has no address: %s", cmp.Or(why, "none was seen"))
	}
	user, alias := orZero(i.Spec.Image).User, fmt.Sprintf("metalbus-%s-%d", i.Metadata.UID, orZero(status.Install).Serial)
	if status.Phase == api.PhaseRescue {
		user, alias = api.RescueUser, fmt.Sprintf("%s-rescue-%d", alias, orZero(status.Rescue).Serial)
	}
	args := []string{"-o", "HostKeyAlias=" + alias}
	if ready := status.Condition(api.ConditionReady); ready.Status == api.True && now.Sub(ready.LastTransitionTime) < startingFor ||
		status.Phase == api.PhaseRescue && now.Sub(ready.LastUpdateTime) < startingFor {
		args = append(args, "-o", "ConnectionAttempts=60")
	}
	if user = cmp.Or(r.user, user); user != "" {
		args = append(args, "-l", user)
	}
	// ssh reads options after the address too, up to the first word of a command.
	return append(append(args, address), r.extra...), nil
}

// runSSH leaves an interrupt to ssh, which gets it from the terminal.
func runSSH(s streams, args []string) error {
	ssh := exec.Command("ssh", args...)
	ssh.Stdin, ssh.Stdout, ssh.Stderr = s.in, s.out, s.err
	err := ssh.Run()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return &exitError{code: max(exit.ExitCode(), exitOther)}
	}
	return err
}
