package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/control/action"
	"github.com/metalbus/metalbus/pkg/api"
)

// instanceRun changes a few fields of the instances that are named.
type instanceRun struct {
	batch
	names  []string
	change func(*api.Instance) (map[string]any, error)
	force  bool
	// reinstalls makes --wait await the reinstall, and not only the power.
	reinstalls bool
}

const shutdownHelp = `The system is asked to shut down first. Its power is cut after the operator's time
limit (5m by default), or at once with --force, which can lose unwritten data.`

// addForce is for the commands that end a running system.
func (r *instanceRun) addForce(cmd *cobra.Command) *cobra.Command {
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\n" + shutdownHelp
	cmd.Flags().BoolVar(&r.force, "force", false, "cut the power without waiting for the system to shut down")
	return cmd
}

func (r *instanceRun) fields(i *api.Instance) (map[string]any, error) {
	fields, err := r.change(i)
	if err == nil && r.force {
		fields["forceOffTrigger"] = i.Spec.ForceOffTrigger + 1
	}
	return fields, err
}

func (r *instanceRun) command(verb, short, goal string) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " [instance] NAME...", Short: short, Example: "  metalbus " + verb + " web-1 --wait",
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: namesOf(math.MaxInt, instanceKind),
	}
	r.addFlags(cmd, goal)
	return cmd
}

func (r *instanceRun) parse(args []string) (err error) {
	if kind, err := parseKind(args[0]); err == nil && len(args) > 1 {
		if kind != instanceKind {
			return fmt.Errorf("this is done to instances, not to %s; if %s is an instance's name, put the word instance first", kind.Plural(), args[0])
		}
		args = args[1:]
	}
	r.names, err = parseNames(instanceKind, args)
	return err
}

func (r *instanceRun) run(ctx context.Context, s *session) error {
	targets := make([]target, len(r.names))
	for i, name := range r.names {
		var err error
		if targets[i], err = s.find(ctx, instanceKind, name); err != nil {
			return err
		}
	}
	_, err := r.batch.run(ctx, s.out, len(targets), func(ctx context.Context, i int) (accepted, error) {
		request, err := edit(ctx, targets[i], r.fields)
		request.power = !r.reinstalls
		return request, err
	})
	return err
}

// powerAction is the change that the HTTP API makes for the same verb.
func powerAction(verb string) func(*api.Instance) (map[string]any, error) {
	all := action.Of(instanceKind)
	fields := all[slices.IndexFunc(all, func(a action.Action) bool { return a.Verb == verb })].Fields
	return func(i *api.Instance) (map[string]any, error) { return fields(i) }
}

func startCommand() *cobra.Command {
	r := instanceRun{change: powerAction("start")}
	return clientCommand(r.command("start", "Power on stopped instances", "every instance is ready"), r.parse, r.run)
}

func stopCommand() *cobra.Command {
	r := instanceRun{change: powerAction("stop")}
	return clientCommand(r.addForce(r.command("stop", "Shut instances down; they keep their hosts, disks and addresses", "every instance is off")), r.parse, r.run)
}

func restartCommand() *cobra.Command {
	r := instanceRun{change: powerAction("restart")}
	return clientCommand(r.addForce(r.command("restart", "Shut instances down and start them again", "every instance is ready again")), r.parse, r.run)
}

func reinstallCommand() *cobra.Command {
	var system systemFlags
	r := instanceRun{reinstalls: true, change: func(i *api.Instance) (map[string]any, error) {
		fields := map[string]any{"reinstallTrigger": i.Spec.ReinstallTrigger + 1}
		if system.image != nil {
			fields["image"] = system.image
			if i.Spec.Template == api.TemplateNoop { // it would leave the image unwritten
				fields["template"] = ""
			}
		}
		if len(system.keys) > 0 {
			fields["sshKeys"] = system.keys
		}
		return fields, nil
	}}
	cmd := r.command("reinstall", "Erase instances' root disks, and write the image again", "every instance is installed")
	cmd.Long = `Erase instances' root disks, and write the image again. Hosts, other disks and
addresses stay. --image and --ssh-key replace the image and the keys. Like delete,
it does not ask first, and deletionProtection refuses it. The old system runs until
the new image can be written, and comes back if that fails with the disk untouched.

` + checksumHelp
	cmd.Example += "\n  metalbus reinstall web-1 --image https://images.example/fedora.qcow2 --checksum https://images.example/CHECKSUM"
	system.addFlags(r.addForce(cmd))
	parse := func(args []string) error { return errors.Join(r.parse(args), system.read(cmd)) }
	return clientCommand(cmd, parse, func(ctx context.Context, s *session) error {
		fmt.Fprint(s.err, system.note)
		return r.run(ctx, s)
	})
}
