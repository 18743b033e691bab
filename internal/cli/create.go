package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

func createCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create", Short: "Create a resource without a manifest"}
	cmd.AddCommand(createInstanceCommand())
	return cmd
}

type createRun struct {
	applyRun
	system   systemFlags
	instance api.Instance
}

func createInstanceCommand() *cobra.Command {
	var c createRun
	cmd := &cobra.Command{
		Use:   "instance NAME --type TYPE --image URL [--ssh-key FILE]",
		Short: "Create an instance on the default subnet",
		Long:  "Create an instance on the default subnet. For user data, other networks or an external address, apply a manifest.\n\n" + checksumHelp,
		Example: `  metalbus create instance web-1 --type small --image https://images.example/debian.qcow2 --ssh-key ~/.ssh/id_ed25519.pub
  metalbus create instance web-2 --type small --image oci://registry.example/os/debian:13 --label tier=web --wait`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&c.instance.Spec.HostType, "type", "", "the host `TYPE`, as metalbus capacity lists them")
	_ = cmd.RegisterFlagCompletionFunc("type", hostTypes) // the flag exists
	c.system.addFlags(cmd)
	cmd.Flags().StringToStringVarP(&c.instance.Metadata.Labels, "label", "l", nil, "set these labels, as `KEY=VALUE,...`")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "have the server check the instance, and change nothing")
	c.addFlags(cmd, "the instance is ready, and fail if it does")
	c.output.addFlag(cmd)
	return clientCommand(cmd, func(args []string) error { return c.parse(cmd, args[0]) }, c.run)
}

func (c *createRun) parse(cmd *cobra.Command, name string) error {
	var missing []string
	if c.instance.Spec.HostType == "" {
		missing = append(missing, "--type TYPE (`metalbus capacity` lists them)")
	}
	if c.system.url == "" {
		missing = append(missing, "--image URL")
	}
	if len(missing) > 0 {
		return errors.New("give " + strings.Join(missing, " and "))
	}
	if err := c.system.read(cmd); err != nil {
		return err
	}
	c.instance.Metadata.Name, c.instance.Spec.Image, c.instance.Spec.SSHKeys = name, c.system.image, c.system.keys
	data, err := json.Marshal(c.instance)
	c.documents = []manifest.Document{{Kind: instanceKind, Name: name, JSON: data}}
	return err
}

func (c *createRun) run(ctx context.Context, s *session) error {
	if s.spansTenants(instanceKind) {
		return usageError("an instance is a tenant's: give --tenant")
	}
	name := c.instance.Metadata.Name
	switch _, err := s.scope(instanceKind).Get(ctx, instanceKind, name); {
	case err == nil:
		return refusal(instanceKind, name, events.CodeConflict, "it exists already: choose another name, or change it with apply or reinstall")
	case !client.HasCode(err, events.CodeNotFound):
		return err
	}
	fmt.Fprint(s.err, c.system.note)
	// Someone else may create it meanwhile.
	c.options = []client.Option{client.CreateOnly()}
	return c.applyRun.run(ctx, s)
}
