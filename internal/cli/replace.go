package cli

import (
	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/pkg/api"
)

func replaceCommand() *cobra.Command {
	r := instanceRun{reinstalls: true, change: func(i *api.Instance) (map[string]any, error) {
		return map[string]any{"replaceTrigger": i.Spec.ReplaceTrigger + 1}, nil
	}}
	cmd := r.command("replace", "Hand back instances' faulty hosts, and install their images on others", "every instance is on its new host")
	cmd.Long = `Hand back instances' faulty hosts, and install their images on others. Names and
addresses stay, and the data on every disk is lost. Like delete, it does not ask first,
and deletionProtection refuses it. The old system runs until there is a spare host.

The operator looks at each host that is handed back. A tenant may have two that wait
for that, or one for every ten of its instances.`
	return clientCommand(cmd, r.parse, r.run)
}
