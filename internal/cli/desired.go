package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// manifests are the flags -f and -R, and the documents that they name.
type manifests struct {
	files     []string
	recursive bool
	documents []manifest.Document
}

func (m *manifests) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&m.files, "filename", "f", nil, "a YAML or JSON `FILE`, a folder of them, or - for stdin; may be repeated")
	cmd.Flags().BoolVarP(&m.recursive, "recursive", "R", false, "also read the subfolders of a folder")
}

func (m *manifests) load(stdin io.Reader) (err error) {
	load := manifest.Load
	if m.recursive {
		load = manifest.LoadRecursively
	}
	m.documents, err = load(m.files, stdin)
	return err
}

// desired is manifests, with the flags -l and --prune, which apply and diff share.
type desired struct {
	manifests
	selector
	prune bool
}

func (d *desired) addFlags(cmd *cobra.Command, prune string) {
	d.manifests.addFlags(cmd)
	d.addFlag(cmd, "take only the documents that match")
	cmd.Flags().BoolVar(&d.prune, "prune", false, prune+" what matches --selector and is in no manifest")
}

func (d *desired) read(stdin io.Reader) error {
	if len(d.files) == 0 {
		return errors.New("name a manifest with -f FILE, or use -f - for stdin")
	}
	if err := d.parse(); err != nil {
		return err
	}
	if d.prune && d.Empty() {
		return errors.New("--prune needs --selector, to say which resources these manifests stand for")
	}
	if err := d.load(stdin); err != nil {
		return err
	}
	// A wrong folder or a mistyped label must not prune all there is.
	if !d.Empty() && !slices.ContainsFunc(d.documents, d.selectsDocument) {
		return fmt.Errorf("no document matches %s; to delete all that does, use `metalbus delete all -l`", d.Selector)
	}
	d.documents = imagesFirst(d.documents)
	return nil
}

func (d *desired) selectsDocument(document manifest.Document) bool {
	return d.Selector == nil || d.Matches(labels.Set(document.Labels))
}

// plan gives the documents that the selector takes, their targets, and what is to be pruned.
func (d *desired) plan(ctx context.Context, s *session) (documents []manifest.Document, targets []target, extra []found, _ error) {
	all, err := s.place(d.documents)
	if err != nil {
		return nil, nil, nil, err
	}
	for i, document := range d.documents {
		if d.selectsDocument(document) {
			documents, targets = append(documents, document), append(targets, all[i])
		} else {
			fmt.Fprintf(s.err, "%s is passed over, since it does not match %s.\n", all[i].label, d.Selector)
		}
	}
	if d.prune {
		extra, err = d.extra(ctx, s, targets, all)
	}
	return documents, targets, extra, err
}

// extra looks only in the tenants that are applied to. It spares what any document
// names, whether the selector takes that document or not.
func (d *desired) extra(ctx context.Context, s *session, applied, named []target) (extra []found, _ error) {
	clients, spared := map[string]*client.Client{}, map[[3]string]bool{}
	for _, t := range applied {
		clients[t.client.Tenant()] = t.client
	}
	for _, t := range named {
		spared[[3]string{t.client.Tenant(), t.kind.Name, t.name}] = true
	}
	for _, tenant := range slices.Sorted(maps.Keys(clients)) {
		for _, kind := range prunedKinds(tenant) {
			items, _, err := d.list(ctx, clients[tenant], kind, false)
			if err != nil {
				return nil, err
			}
			for _, item := range items {
				meta := item.Object.Head().Metadata
				if meta.Tenant == tenant && meta.Deletion == nil && !madeByMetalbus(item.Object) && !spared[[3]string{tenant, kind.Name, meta.Name}] {
					extra = append(extra, found{s.target(clients[tenant], kind, meta.Name, meta.UID), item})
				}
			}
		}
	}
	return extra, nil
}

// prunedKinds leaves out people, and the tenants and hosts that hold others' data.
func prunedKinds(tenant string) []api.Kind {
	return slices.DeleteFunc(api.Kinds(), func(kind api.Kind) bool {
		switch kind.New().(type) {
		case *api.Member, *api.Tenant, *api.Host, *api.Hardware:
			return true
		}
		return !kinds.Of(kind).Scope.LivesIn(tenant)
	})
}
