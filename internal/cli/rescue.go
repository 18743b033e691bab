package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func rescueCommand() *cobra.Command {
	var files, keys []string
	r := instanceRun{change: func(i *api.Instance) (map[string]any, error) {
		fields := map[string]any{"rescue": true, "runStrategy": api.RunAlways}
		if len(keys) > 0 {
			fields["rescueKeys"] = keys
		}
		// Only a new start takes new keys, or repeats what has failed.
		failed := i.Status.Phase == api.PhaseFailed || i.Status.Condition(api.ConditionRescued).Status == api.False
		if resource.IsSet(i.Spec.Rescue) && (len(keys) > 0 || failed) {
			fields["restartTrigger"] = i.Spec.RestartTrigger + 1
		}
		return fields, nil
	}}
	cmd := r.command("rescue", "Boot instances into a rescue system, with their disks untouched", "every rescue system runs")
	cmd.Long = `Boot instances into a rescue system, with their disks untouched. It runs from memory
on the instance's own addresses, and ` + "`metalbus ssh`" + ` logs in to it as root. A stopped
instance is started. ` + "`metalbus unrescue`" + ` boots the disk again.`
	cmd.Example += "\n  metalbus rescue web-1 --ssh-key ~/.ssh/id_ed25519.pub --force"
	cmd.Flags().StringArrayVar(&files, "ssh-key", nil, "let in the public keys in `FILE`, in place of the instance's")
	parse := func(args []string) error {
		errs := []error{r.parse(args)}
		for _, file := range files {
			more, err := loadKeys(file, cmd.InOrStdin())
			keys, errs = append(keys, more...), append(errs, err)
		}
		return errors.Join(errs...)
	}
	return clientCommand(r.addForce(cmd), parse, r.run)
}

func unrescueCommand() *cobra.Command {
	r := instanceRun{change: func(*api.Instance) (map[string]any, error) { return map[string]any{"rescue": false}, nil }}
	return clientCommand(r.addForce(r.command("unrescue", "End instances' rescues, and boot their disks again", "every instance is ready again")), r.parse, r.run)
}
