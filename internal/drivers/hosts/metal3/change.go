package metal3

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// conflictRetries is generous: Metal3 writes the status a few times in a row at most.
	conflictRetries = 8
	callTimeout     = time.Minute
)

// draft is a host as it was read, and as a decision wants it to be. Deciding
// does no I/O.
type draft struct {
	host   *bareMetalHost
	accept Accept
	// overdue is true if Metal3 has been provisioning for longer than a deploy may take.
	overdue bool

	spec  controls
	marks marks
	// hold and probe stand for the annotations holdKey and probeKey.
	hold, probe bool
	// inspect, if set, is the new value of the annotation inspectKey.
	inspect *string
	// signature is written unless it is empty.
	signature string
	// drop has the prefixes of the Secrets to delete, and create the Secrets to
	// make, both before the host is written.
	drop   []string
	create []secret
}

func newDraft(h *bareMetalHost, accept Accept) *draft {
	return &draft{host: h, accept: accept, spec: h.Spec.controls, marks: h.marks(), hold: h.annotated(holdKey), probe: h.annotated(probeKey)}
}

// patch only applies to the version that was read, so whatever was checked
// there, above all the owner, still holds.
func (t *draft) patch() []byte {
	annotations := map[string]any{marksKey: nil, holdKey: nil}
	if t.spec.Consumer != nil {
		annotations[marksKey] = string(encode(t.marks))
	}
	if t.signature != "" {
		annotations[signatureKey] = t.signature
	}
	if t.inspect != nil {
		annotations[inspectKey] = *t.inspect
	}
	if t.hold {
		annotations[holdKey] = hardOff
	}
	// Others use this one too, and theirs keeps its value.
	if !t.probe {
		annotations[probeKey] = nil
	} else if !t.host.annotated(probeKey) {
		annotations[probeKey] = hardOff
	}
	metadata := map[string]any{"resourceVersion": t.host.ResourceVersion, "annotations": annotations}
	return encode(map[string]any{"metadata": metadata, "spec": t.spec})
}

func (t *draft) changed() bool { return !bytes.Equal(t.patch(), newDraft(t.host, t.accept).patch()) }

func encode(v any) []byte {
	text, _ := json.Marshal(v) // only plain data is passed
	return text
}

// change reads the host, decides, and writes what was decided. It decides again
// if someone else wrote first.
func (d *Driver) change(ctx context.Context, id string, decide func(*draft) error) error {
	for range conflictRetries {
		h, err := d.read(ctx, id)
		if err != nil {
			return err
		}
		t := newDraft(h, d.accept)
		t.overdue = h.provisioningFor(time.Now()) > d.deployTimeout
		if err := decide(t); err != nil {
			return err
		}
		if err := d.write(ctx, t); !apierrors.IsConflict(err) {
			return err
		}
	}
	return fmt.Errorf("host %s keeps changing: %w", id, backend.ErrBusy)
}

// act is change for an action: on the owner's host only, and not in maintenance.
// What the action decided is saved also if it ends in an error.
func (d *Driver) act(ctx context.Context, id string, owner api.Owner, action func(*draft) (bool, error)) (done bool, outcome error) {
	err := d.change(ctx, id, func(t *draft) error {
		if !t.host.ownedBy(owner) {
			return fmt.Errorf("host %s: %w", id, backend.ErrNotOurs)
		}
		done, outcome = action(t)
		var failure *backend.Failure
		if settled := done || errors.As(outcome, &failure); settled && !t.changed() {
			return nil
		}
		return t.host.maintenance()
	})
	switch {
	case errors.Is(err, backend.ErrBusy):
		return false, nil
	case err != nil:
		return false, err
	}
	return done, outcome
}

func (d *Driver) write(ctx context.Context, t *draft) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	h := t.host
	if err := d.deleteSecrets(ctx, h, t.drop); err != nil {
		return err
	}
	if err := d.createSecrets(ctx, h, t.create); err != nil || !t.changed() {
		return err
	}
	written, err := d.client.Resource(hostResource).Namespace(h.Namespace).
		Patch(ctx, h.Name, types.MergePatchType, t.patch(), metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("change host %s: %w", h.id(), notFound(err))
	}
	_, err = d.hosts.learn(written)
	return err
}

// read asks the API server, never the cache.
func (d *Driver) read(ctx context.Context, id string) (*bareMetalHost, error) {
	namespace, name, _ := strings.Cut(id, "/")
	if len(validation.IsDNS1123Label(namespace)) > 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("%q is not a BareMetalHost's namespace/name: %w", id, backend.ErrNotFound)
	}
	if d.namespace != "" && namespace != d.namespace {
		return nil, fmt.Errorf("host %s is outside the namespace %s: %w", id, d.namespace, backend.ErrNotFound)
	}
	return d.hosts.fetch(ctx, namespace, name)
}

// notFound takes only the API server's own word that an object is gone, and not
// the 404 of a proxy on the way.
func notFound(err error) error {
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return backend.ErrNotFound
	}
	return err
}
