package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

type deleteRun struct {
	batch
	selection
	manifests
	force, dryRun, ignoreMissing bool
}

func deleteCommand() *cobra.Command {
	var d deleteRun
	cmd := &cobra.Command{
		Use:   "delete KIND NAME... | KIND/NAME... | KIND -l SELECTOR | -f FILE|FOLDER|-",
		Short: "Delete resources; an instance's host is wiped",
		Long: `Delete resources. An instance's host is wiped. It does not ask first, so try a
selector with --dry-run. A selector passes over what Metalbus made itself, such as
a pool's members, which go with their pool.`,
		Example: `  metalbus delete instance web-1 --wait
  metalbus delete all -l app=shop --dry-run
  metalbus delete -f examples/two-tier --wait
  metalbus delete instance web-1 --force --tenant demo --context .metalbus/operator.json`,
		ValidArgsFunction: kindThenNames(math.MaxInt),
	}
	d.manifests.addFlags(cmd)
	d.addFlag(cmd, "delete all that matches")
	d.batch.addFlags(cmd, "every resource is gone")
	cmd.Flags().BoolVar(&d.force, "force", false, "for the operator: end a stuck deletion, and quarantine what cannot be confirmed")
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "list what would be deleted, and change nothing")
	cmd.Flags().BoolVar(&d.ignoreMissing, "ignore-not-found", false, "take a resource that does not exist for deleted")
	return clientCommand(cmd, func(args []string) error {
		switch {
		case len(d.files) > 0 && len(args)+len(d.given) == 0:
			return d.load(cmd.InOrStdin())
		case len(d.files) == 0 && len(args) > 0:
			return d.parseNarrowed(args)
		}
		return errors.New("give either KIND NAME..., KIND with --selector, or -f FILE")
	}, d.run)
}

// deletion is a resource to delete, with what must still hold of it.
type deletion struct {
	target
	generation int64
	// pickedBy is set if a selector picked it.
	pickedBy *selector
}

func (d deletion) send(ctx context.Context, force bool) (accepted, error) {
	// No precondition covers labels, and a question or the deletions before this one take time.
	if d.pickedBy != nil {
		item, err := d.client.Get(ctx, d.kind, d.name)
		if client.HasCode(err, events.CodeNotFound) {
			return accepted{}, errNothingToDo
		}
		if err != nil {
			return accepted{}, err
		}
		if !d.pickedBy.selects(item.Object) {
			return accepted{}, refusal(d.kind, d.name, events.CodeConflict, "it no longer matches %s, so it is not deleted", d.pickedBy.Selector)
		}
	}
	how := events.DeletionRequest{Metadata: events.Preconditions{UID: d.uid, Generation: d.generation}, Force: force}
	outcome, err := d.client.Delete(ctx, d.kind, d.name, how)
	return accepted{target: d.target, outcome: outcome}, err
}

func (d *deleteRun) run(ctx context.Context, s *session) error {
	all, err := d.deletions(ctx, s)
	if err != nil {
		return err
	}
	if d.dryRun {
		return d.list(ctx, s, all)
	}
	_, err = d.batch.run(ctx, s.out, len(all), func(ctx context.Context, i int) (accepted, error) {
		done, err := all[i].send(ctx, d.force)
		if d.ignoreMissing && client.HasCode(err, events.CodeNotFound) {
			return done, errNothingToDo
		}
		return done, err
	})
	return err
}

func (d *deleteRun) deletions(ctx context.Context, s *session) (all []deletion, _ error) {
	targets, err := s.place(d.documents)
	if err != nil {
		return nil, err
	}
	for _, one := range d.named {
		if t, err := s.find(ctx, one.kind, one.name); err == nil {
			targets = append(targets, t)
		} else if !d.ignoreMissing || !client.HasCode(err, events.CodeNotFound) {
			return nil, err
		}
	}
	for _, t := range targets {
		all = append(all, deletion{target: t})
	}
	if len(d.given) == 0 {
		return all, nil
	}
	matches, err := d.readOwn(ctx, s)
	if err == nil && len(matches) == 0 {
		fmt.Fprintln(s.err, d.none())
	}
	for _, f := range matches {
		if madeByMetalbus(f.Object) {
			fmt.Fprintln(s.err, f.label, "is passed over, since Metalbus made it.")
		} else {
			all = append(all, deletion{target: f.target, pickedBy: &d.selector})
		}
	}
	return all, err
}

func (d *deleteRun) list(ctx context.Context, s *session, all []deletion) error {
	var problems []error
	for _, one := range all {
		item, err := one.client.Get(ctx, one.kind, one.name)
		f := found{one.target, item}
		if err == nil && f.shared() {
			err = refusal(f.kind, f.name, events.CodeForbidden, "it is the operator's, and a tenant can only read it")
		}
		if err == nil {
			fmt.Fprintln(s.out, loss(f), "(dry run)")
		} else if !d.ignoreMissing || !client.HasCode(err, events.CodeNotFound) {
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

// madeByMetalbus is true of what it made for another resource or for a new tenant,
// or found in the back end. A pool's members carry the pool's labels.
func madeByMetalbus(o api.Object) bool {
	meta := o.Head().Metadata
	switch o := o.(type) {
	case *api.VirtualNetwork, *api.Subnet, *api.SecurityGroup, *api.NetworkClass:
		return meta.Owner != nil || meta.Name == kinds.Default
	case *api.Host:
		return o.Spec.Enrol == ""
	case *api.Hardware:
		return true
	case *api.Reservation: // it has an owner only so that it ends with its tenant
		return false
	}
	return meta.Owner != nil
}

// loss names a resource, with what its deletion erases.
func loss(f found) string {
	protected := kinds.Of(f.kind).Protected(f.Object)
	switch o := f.Object.(type) {
	case *api.Instance:
		if protected {
			return f.label + ": deletionProtection refuses this"
		}
		if o.Status.Host != nil {
			return f.label + ": erases the disks of " + printable(o.Status.Host.Name)
		}
	case *api.InstancePool:
		if protected { // only the members that were made since then have the flag
			return f.label + ": erases the disks of each member that has no deletionProtection of its own"
		}
		return f.label + ": erases the disks of all its members"
	case *api.ExternalIP:
		if o.Status.Address != "" {
			return f.label + ": gives up " + o.Status.Address
		}
	}
	return f.label
}
