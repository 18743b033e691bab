package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// selector is the flag -l.
type selector struct {
	given []string
	labels.Selector
}

func (l *selector) addFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().StringArrayVarP(&l.given, "selector", "l", nil, usage+" this `SELECTOR` of labels, such as tier=web,zone!=a")
}

func (l *selector) parse() (err error) {
	if l.Selector, err = labels.Parse(strings.Join(l.given, ",")); err != nil {
		return fmt.Errorf("--selector: write it like tier=web,zone!=a: %w", err)
	}
	return nil
}

func (l *selector) selects(o api.Object) bool { return l.Matches(labels.Set(o.Head().Metadata.Labels)) }

// list sends the server the KEY=VALUE terms, the only kind that it understands,
// and applies the rest here.
func (l *selector) list(ctx context.Context, c *client.Client, kind api.Kind, allTenants bool) ([]client.Resource, string, error) {
	options := client.ListOptions{Labels: map[string]string{}, AllTenants: allTenants}
	requirements, _ := l.Requirements()
	for _, r := range requirements {
		if value, exact := l.RequiresExactMatch(r.Key()); exact {
			options.Labels[r.Key()] = value
		}
	}
	items, cursor, err := c.List(ctx, kind, options)
	return slices.DeleteFunc(items, func(item client.Resource) bool { return !l.selects(item.Object) }), cursor, err
}

// subject is a kind and a name, either of which may be left open.
type subject struct {
	kind api.Kind
	name string
}

// parse reads [KIND [NAME]] or KIND/NAME.
func (s *subject) parse(args []string) (err error) {
	if len(args) > 0 && strings.Contains(args[0], "/") {
		if len(args) > 1 {
			return errors.New("give KIND NAME or KIND/NAME, not both")
		}
		args = strings.SplitN(args[0], "/", 2)
	}
	if len(args) > 0 {
		s.kind, err = parseKind(args[0])
	}
	if len(args) > 1 {
		if s.name = args[1]; s.name == "" {
			return usageError("NAME is empty")
		}
	}
	return err
}

// parseNamed reads KIND NAME or KIND/NAME.
func (s *subject) parseNamed(args []string) error {
	err := s.parse(args)
	if err == nil && s.name == "" {
		return errors.New("give KIND NAME, or KIND/NAME")
	}
	return err
}

// parseNames reads NAME or KIND/NAME for a command that is about one kind. It
// drops repeats, so that a trigger is not raised twice.
func parseNames(kind api.Kind, args []string) (names []string, _ error) {
	seen := map[string]bool{}
	for _, arg := range args {
		name, err := parseName(kind, arg)
		if err != nil {
			return nil, err
		}
		if !seen[name] {
			names, seen[name] = append(names, name), true
		}
	}
	return names, nil
}

func parseName(kind api.Kind, arg string) (string, error) {
	if !strings.Contains(arg, "/") {
		return arg, nil
	}
	var s subject
	if err := s.parse([]string{arg}); err != nil {
		return "", err
	}
	if s.kind != kind {
		return "", usageError("this is done to %s, not to %s", kind.Plural(), s.kind.Plural())
	}
	return s.name, nil
}

// allKinds are what the word "all" stands for. Members are left out, so that no
// selector takes away a person's access.
func allKinds() []api.Kind {
	return slices.DeleteFunc(api.Kinds(), func(kind api.Kind) bool { return kind.Fleet || kind == api.KindOf(&api.Member{}) })
}

// selection is the resources that a command's arguments and its -l pick.
type selection struct {
	selector
	// named is empty if kinds are to be listed.
	named []subject
	kinds []api.Kind
	// all is true if the word was given. It leaves out what the operator shares.
	all bool
}

// parse reads KIND[,KIND...] [NAME...] or KIND/NAME....
func (p *selection) parse(args []string) error {
	if err := p.selector.parse(); err != nil {
		return err
	}
	if len(args) == 0 {
		return errors.New("give KIND NAME, or KIND/NAME")
	}
	read := p.parseKindsThenNames
	if strings.Contains(args[0], "/") {
		read = p.parsePairs
	}
	if err := read(args); err != nil {
		return err
	}
	if len(p.named) > 0 && len(p.given) > 0 {
		return errors.New("give NAME or --selector, not both")
	}
	seen := map[subject]bool{}
	p.named = slices.DeleteFunc(p.named, func(s subject) (repeated bool) {
		repeated, seen[s] = seen[s], true
		return repeated
	})
	return nil
}

// parseNarrowed is for a command that changes resources. An empty selector, as
// from a script's unset variable, would take all there are.
func (p *selection) parseNarrowed(args []string) error {
	err := p.parse(args)
	if err == nil && len(p.named) == 0 && p.Empty() {
		return errors.New("give KIND NAME..., KIND/NAME..., or KIND with --selector")
	}
	return err
}

func (p *selection) parsePairs(args []string) error {
	for _, arg := range args {
		if !strings.Contains(arg, "/") {
			return fmt.Errorf("%.63q has no kind: after KIND/NAME, write every resource that way", arg)
		}
		var s subject
		if err := s.parse([]string{arg}); err != nil {
			return err
		}
		p.named = append(p.named, s)
		p.addKinds(s.kind)
	}
	return nil
}

func (p *selection) parseKindsThenNames(args []string) error {
	for word := range strings.SplitSeq(args[0], ",") {
		if strings.EqualFold(word, "all") {
			p.all = true
			p.addKinds(allKinds()...)
			continue
		}
		kind, err := parseKind(word)
		if err != nil {
			return err
		}
		p.addKinds(kind)
	}
	for _, name := range args[1:] {
		switch {
		case p.all:
			return errors.New("all takes no NAME: name the kind, or use --selector")
		case name == "":
			return errors.New("NAME is empty")
		case strings.Contains(name, "/"):
			return errors.New("give KIND NAME or KIND/NAME, not both")
		}
		for _, kind := range p.kinds {
			p.named = append(p.named, subject{kind, name})
		}
	}
	return nil
}

func (p *selection) addKinds(kinds ...api.Kind) {
	for _, kind := range kinds {
		if !slices.Contains(p.kinds, kind) {
			p.kinds = append(p.kinds, kind)
		}
	}
}

// found is a resource as it was read, and the way to it.
type found struct {
	target
	client.Resource
}

func (f found) meta() *api.Metadata { return &f.Object.Head().Metadata }

// shared is true of what the operator only lets the tenant read.
func (f found) shared() bool { return f.meta().Tenant != f.client.Tenant() }

// found pins the target to the resource that was read, and not to its name.
func (s *session) found(item client.Resource) found {
	kind, meta := api.KindOf(item.Object), item.Object.Head().Metadata
	c := s.scope(kind)
	if s.spansTenants(kind) {
		c = s.client.For(meta.Tenant)
	}
	return found{s.target(c, kind, meta.Name, meta.UID), item}
}

// read gives all that it can. A name that does not exist is an error beside them.
func (p *selection) read(ctx context.Context, s *session) (all []found, _ error) {
	var missing []error
	for _, one := range p.named {
		_, item, err := s.get(ctx, one.kind, one.name)
		switch {
		case err == nil:
			all = append(all, s.found(item))
		case client.HasCode(err, events.CodeNotFound):
			missing = append(missing, err)
		default:
			return nil, err
		}
	}
	if len(p.named) > 0 {
		return all, errors.Join(missing...)
	}
	for _, kind := range p.kinds {
		items, _, err := p.list(ctx, s.scope(kind), kind, s.spansTenants(kind))
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if f := s.found(item); !p.all || !f.shared() {
				all = append(all, f)
			}
		}
	}
	return all, nil
}

// readOwn is read for a command that changes resources. Tenants choose their
// labels apart, so a selector is held to one of them.
func (p *selection) readOwn(ctx context.Context, s *session) ([]found, error) {
	if len(p.named) > 0 {
		return p.read(ctx, s)
	}
	if slices.ContainsFunc(p.kinds, s.spansTenants) {
		return nil, usageError("the selector would pick from every tenant: choose one with --tenant")
	}
	all, err := p.read(ctx, s)
	return slices.DeleteFunc(all, found.shared), err
}

// none is the sentence for an empty list.
func (p *selection) none() string {
	what := "resources"
	if len(p.kinds) == 1 {
		what = p.kinds[0].Plural()
	}
	if p.Empty() {
		return fmt.Sprintf("There are no %s.", what)
	}
	return fmt.Sprintf("No %s match %s.", what, p.Selector)
}
