package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/internal/config/textfile"
	"github.com/metalbus/metalbus/internal/control/kinds"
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
	system           systemFlags
	subnet, userData string
	groups           []string
	instance         api.Instance
}

func createInstanceCommand() *cobra.Command {
	var c createRun
	cmd := &cobra.Command{
		Use:   "instance NAME --type TYPE --image IMAGE [--ssh-key FILE] [--public]",
		Short: "Create an instance",
		Long: `Create an instance. For several networks, apply a manifest. On the subnet default it gets
the security group default. On any other, nothing can reach it without --security-group.

--public gives it an external address, and adds the security group public-ssh, which
lets anyone reach port 22. The group is made if it is missing, and outlasts the instance.

` + checksumHelp,
		Example: `  metalbus create instance web-1 --type small --image debian-13 --ssh-key ~/.ssh/id_ed25519.pub --public
  metalbus create instance web-2 --type small --image https://images.example/debian.qcow2 --user-data setup.yaml --label tier=web --wait`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&c.instance.Spec.HostType, "type", "", "the host `TYPE`, as metalbus capacity lists them")
	_ = cmd.RegisterFlagCompletionFunc("type", hostTypes) // the flag exists
	c.system.addFlags(cmd)
	cmd.Flags().BoolVar(&c.instance.Spec.AutoExternalIP, "public", false, "give it an external address, and let SSH in")
	cmd.Flags().StringVar(&c.subnet, "subnet", "", "put it on this `SUBNET` (default the one named default)")
	cmd.Flags().StringSliceVar(&c.groups, "security-group", nil, "a `GROUP` that says what may come in; may be repeated")
	cmd.Flags().StringVar(&c.userData, "user-data", "", "a `FILE` for cloud-init, or - for stdin")
	cmd.Flags().StringToStringVarP(&c.instance.Metadata.Labels, "label", "l", nil, "set these labels, as `KEY=VALUE,...`")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "have the server check the instance, and change nothing")
	c.batch.addFlags(cmd, "the instance is ready, and fail if it does")
	c.output.addFlag(cmd)
	return clientCommand(cmd, func(args []string) error { return c.parse(cmd, args[0]) }, c.run)
}

func (c *createRun) parse(cmd *cobra.Command, name string) (err error) {
	var missing []string
	spec := &c.instance.Spec
	if spec.HostType == "" {
		missing = append(missing, "--type TYPE (`metalbus capacity` lists them)")
	}
	if c.system.source == "" {
		missing = append(missing, "--image IMAGE (`metalbus get images` lists them, and a URL will do)")
	}
	if len(missing) > 0 {
		return errors.New("give " + strings.Join(missing, " and "))
	}
	if c.userData == manifest.Stdin && slices.Contains(c.system.keyFiles, manifest.Stdin) {
		return errors.New("only one of --user-data and --ssh-key can read stdin")
	}
	if err := c.system.read(cmd); err != nil {
		return err
	}
	c.instance.Metadata.Name, spec.Image, spec.SSHKeys = name, c.system.image, c.system.keys
	if c.subnet != "" || spec.AutoExternalIP || len(c.groups) > 0 {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: cmp.Or(c.subnet, kinds.Default), SecurityGroups: c.groups}}
	}
	if c.userData != "" {
		if spec.UserData, err = loadUserData(c.userData, cmd.InOrStdin()); err != nil {
			return fmt.Errorf("--user-data: %w", err)
		}
	}
	return nil
}

func loadUserData(path string, in io.Reader) (string, error) {
	if path != manifest.Stdin {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		in = file
	}
	text, err := textfile.Read(in, 1, "name a text file for cloud-init")
	if err == nil && (len(text) == 0 || !utf8.Valid(text)) {
		err = errors.New("it must be UTF-8 text, and not empty or compressed")
	}
	return string(text), err
}

func (c *createRun) run(ctx context.Context, s *session) error {
	if s.spansTenants(instanceKind) {
		return usageError("an instance is a tenant's: give --tenant")
	}
	tenant, name := s.scope(instanceKind), c.instance.Metadata.Name
	switch _, err := tenant.Get(ctx, instanceKind, name); {
	case err == nil:
		return refusal(instanceKind, name, events.CodeConflict, "it exists already: choose another name, or change it with apply or reinstall")
	case !client.HasCode(err, events.CodeNotFound):
		return err
	}
	group, err := c.attach(ctx, tenant)
	if err != nil {
		return err
	}
	data, err := json.Marshal(c.instance)
	if err == nil {
		err = refuseHopeless(ctx, tenant, name, data)
	}
	if err != nil {
		return err
	}
	fmt.Fprint(s.err, c.system.note)
	if spec := &c.instance.Spec; spec.AutoExternalIP && len(spec.SSHKeys) == 0 && spec.UserData == "" {
		fmt.Fprintln(s.err, "warning: without --ssh-key or --user-data, only an account that the image brings can log in")
	}
	if len(group) > 0 {
		first := applyRun{batch: batch{timeout: c.timeout}, dryRun: c.dryRun}
		first.documents = group
		if err := first.run(ctx, &session{streams: streams{out: s.err, err: s.err}, client: s.client, tenant: s.tenant}); err != nil {
			return err
		}
	}
	// Someone else may create it meanwhile.
	c.documents, c.options = []manifest.Document{{Kind: instanceKind, Name: name, JSON: data}}, []client.Option{client.CreateOnly()}
	return c.applyRun.run(ctx, s)
}

// attach refuses a subnet or a group that does not exist, and adds the group of a public instance.
// It returns that group if it has to be created.
func (c *createRun) attach(ctx context.Context, tenant *client.Client) (missing []manifest.Document, err error) {
	spec := &c.instance.Spec
	for _, group := range c.groups {
		if _, err := tenant.Get(ctx, api.KindOf(&api.SecurityGroup{}), group); err != nil {
			return nil, err
		}
	}
	if !spec.AutoExternalIP {
		if c.subnet != "" {
			_, err = tenant.Get(ctx, api.KindOf(&api.Subnet{}), c.subnet)
		}
		return nil, err
	}
	a := &spec.NetworkAttachments[0]
	group, missing, err := sshGroup(ctx, tenant, a.Subnet)
	if len(a.SecurityGroups) == 0 && a.Subnet == kinds.Default {
		a.SecurityGroups = []string{kinds.Default} // the server adds it only where none is listed
	}
	if !slices.Contains(a.SecurityGroups, group) {
		a.SecurityGroups = append(a.SecurityGroups, group)
	}
	return missing, err
}

// refuseHopeless has the server check the instance before anything is made for it. A
// manifest may wait for a type that is yet to come, but on a command line that is a slip.
func refuseHopeless(ctx context.Context, tenant *client.Client, name string, data []byte) error {
	outcome, err := tenant.Check(ctx, instanceKind, name, data)
	for _, warning := range outcome.Warnings {
		if warning.Code == events.CodeNotFound {
			return &client.RejectedError{Kind: instanceKind.Token(), Name: name, Errors: []events.FieldError{warning}}
		}
	}
	return err
}
