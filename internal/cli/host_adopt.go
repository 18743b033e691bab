package cli

import (
	"context"
	"errors"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type adoptRun struct {
	batch
	host, name string
	attachment api.NetworkAttachment
	stopped    bool
}

func hostAdoptCommand() *cobra.Command {
	var r adoptRun
	cmd := &cobra.Command{
		Use:   "adopt HOST --tenant TENANT --name NAME",
		Short: "Make a server that is in use a tenant's instance, with no reboot and no wipe",
		Long: `Make a server that is in use a tenant's instance: one that someone else has deployed, one
that was enrolled for adoption, or one that is Orphaned. It is not restarted or erased,
and the instance starts with deletionProtection.

Its ports stay where they are, outside the tenant's networks and security groups, so no
packet is lost. With --subnet they are put on that subnet while the system runs, with the
address that it has. The same command does that later for a host that is adopted already.`,
		Example: `  metalbus host adopt host-7 --tenant acme --name db-1 --address 192.0.2.17 --wait
  metalbus host adopt host-7 --tenant acme --name db-1 --subnet default --address 10.0.0.17`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: namesOf(1, hostKind),
	}
	flags := cmd.Flags()
	flags.StringVar(&r.name, "name", "", "the instance's `NAME`")
	flags.StringVar(&r.attachment.Address, "address", "", "the `ADDRESS` that the server has")
	flags.StringVar(&r.attachment.Subnet, "subnet", "", "put one port on this `SUBNET` of the tenant's, and isolate the others")
	flags.StringVar(&r.attachment.Interface, "interface", "", "the `PORT` for --subnet (default the one that the host boots from)")
	flags.StringSliceVar(&r.attachment.SecurityGroups, "security-group", nil, "a `GROUP` that says what may come in on --subnet")
	flags.BoolVar(&r.stopped, "stopped", false, "adopt a server that is off, and leave it so")
	r.addFlags(cmd, "the instance is ready")
	return clientCommand(cmd, r.parse, r.run)
}

func (r *adoptRun) parse(args []string) (err error) {
	if r.host, err = parseName(hostKind, args[0]); err != nil {
		return err
	}
	switch a := r.attachment; {
	case r.name == "":
		return errors.New("--name is required: it names the new instance")
	case a.Subnet != "" && a.Address == "":
		return errors.New("--subnet needs --address, since the running system keeps the one that it has")
	case a.Subnet == "" && (a.Interface != "" || len(a.SecurityGroups) > 0):
		return errors.New("--interface and --security-group need --subnet: without it the ports stay as they are")
	}
	return nil
}

func (r *adoptRun) run(ctx context.Context, s *session) error {
	if !s.operator() {
		return refusal(hostKind, r.host, events.CodeForbidden, "hosts are the operator's: use its context, such as --context %s/operator.json", defaultDir)
	}
	if s.tenant == "" {
		return usageError("--tenant is required: it says whose instance the host becomes")
	}
	_, err := r.batch.run(ctx, s.out, 1, func(ctx context.Context, _ int) (accepted, error) {
		return r.send(ctx, s.target(s.scope(instanceKind), instanceKind, r.name, ""))
	})
	return err
}

func (r *adoptRun) spec() api.InstanceSpec {
	spec := api.InstanceSpec{Adopt: &api.Adoption{Host: r.host, Address: r.attachment.Address}}
	if r.attachment.Subnet != "" {
		spec.Adopt, spec.NetworkAttachments = &api.Adoption{Host: r.host, Attach: true}, []api.NetworkAttachment{r.attachment}
	}
	if r.stopped {
		spec.RunStrategy = api.RunHalted
	}
	return spec
}

// wouldMove reports whether the instance's ports are on subnets, and not just as to says.
func wouldMove(i *api.Instance, to api.NetworkAttachment) bool {
	if i.Status.Wiring == nil || resource.PortsKept(i) {
		return false
	}
	has := i.Spec.NetworkAttachments
	to.Primary, to.SecurityGroups = true, has[0].SecurityGroups
	return !reflect.DeepEqual(has, []api.NetworkAttachment{to})
}

// send can be repeated: it edits an instance that has adopted the same host, and
// takes the place of one that has failed to adopt any.
func (r *adoptRun) send(ctx context.Context, t target) (accepted, error) {
	found, err := t.client.Get(ctx, instanceKind, r.name)
	if err != nil && !client.HasCode(err, events.CodeNotFound) {
		return accepted{}, err
	}
	spec := r.spec()
	switch i, _ := found.Object.(*api.Instance); {
	case i == nil:
	case resource.Adopting(i) && i.Status.Phase == api.PhaseFailed:
		outcome, err := t.client.Delete(ctx, instanceKind, r.name, events.DeletionRequest{Metadata: events.Preconditions{UID: i.Metadata.UID}})
		if err == nil {
			_, err = t.client.Wait(ctx, client.GoalOf(outcome))
		}
		if err != nil {
			return accepted{}, err
		}
	case i.Spec.Adopt == nil || i.Spec.Adopt.Host != r.host:
		return accepted{}, refusal(instanceKind, r.name, events.CodeConflict, "it exists already: choose another name")
	case spec.Adopt.Attach && wouldMove(i, r.attachment):
		return accepted{}, refusal(instanceKind, r.name, events.CodeConflict, "it is attached already, in another way: to change that, edit its networkAttachments")
	default:
		t.uid = i.Metadata.UID
		return edit(ctx, t, func(*api.Instance) (map[string]any, error) {
			fields := map[string]any{}
			if r.attachment.Address != "" {
				fields["adopt"] = spec.Adopt
			}
			if spec.Adopt.Attach {
				fields["networkAttachments"] = spec.NetworkAttachments
			}
			return fields, nil
		})
	}
	instance := &api.Instance{Spec: spec}
	instance.Metadata.Name = r.name
	outcome, err := t.client.Apply(ctx, instance)
	return accepted{target: t, outcome: outcome}, err
}
