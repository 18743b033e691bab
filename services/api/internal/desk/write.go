package desk

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// carryOut is safe to repeat. The resource remembers the request that last
// changed it, and a new resource's uid follows from the request, so a second
// attempt finds the first one's copies in the secret store.
func (d *Desk) carryOut(ctx context.Context, request validate.Request, cause eventlog.Cause) (validate.Decision, error) {
	uid := uuid.NewSHA1(uuid.NameSpaceURL, []byte(d.Log.ID()+"/"+request.Tenant+"/"+cause.Request)).String()
	for {
		prev, err := d.Log.Read(ctx, request.Key())
		if err != nil {
			return validate.Decision{}, err
		}
		if prev.Object != nil && (prev.Cause.Request == cause.Request || prev.Object.Head().Metadata.UID == uid) {
			return d.resume(ctx, request, prev, uid)
		}
		decision, err := d.decide(ctx, request, prev, uid)
		switch {
		case err != nil:
			return decision, err
		case d.Log.Peek(prev.Key).Cause.Request == cause.Request:
			continue // an attempt that timed out was stored after all
		case len(decision.Problems) > 0 && !prev.Exists() && holdsSecrets(request.Kind):
			// An earlier attempt may have stored data for a resource that will now never be.
			return decision, d.SecretStore.RemoveAll(ctx, api.Owner{Tenant: request.Tenant, Name: request.Name, UID: uid})
		case decision.What == "":
			return decision, nil
		}
		if err := d.write(eventlog.WithCause(ctx, cause), prev, decision); !errors.Is(err, eventlog.ErrConflict) {
			return decision, err
		}
	}
}

// decide rejects only on a view that is current: the sender may have seen a
// deletion that makes room.
func (d *Desk) decide(ctx context.Context, request validate.Request, prev *eventlog.Entry, uid string) (validate.Decision, error) {
	secrets := &tenantVault{ctx: ctx, secretStore: d.SecretStore, tenant: request.Tenant}
	facts := validate.Facts{UID: uid, Now: resource.Now(), SecretStore: secrets}
	if prev.Exists() {
		facts.Stored = prev.Object
	}
	decision := d.Rules.Decide(request, facts)
	if len(decision.Problems) > 0 && secrets.err == nil {
		if err := d.Log.Sync(ctx); err != nil {
			return decision, err
		}
		decision = d.Rules.Decide(request, facts)
	}
	return decision, secrets.err
}

func (d *Desk) write(ctx context.Context, prev *eventlog.Entry, decision validate.Decision) error {
	if err := d.CheckLease(); err != nil {
		return err
	}
	for _, data := range decision.Secrets {
		user := resource.OwnerOf(decision.Object)
		digest, err := d.SecretStore.Put(ctx, user, []byte(data))
		if err != nil {
			return err
		}
		d.Stored(user, digest, secretstore.StoredBytes(user, digest, len(data)))
	}
	if _, err := d.Log.Save(ctx, prev, decision.Object, decision.What); err != nil || !prev.Exists() {
		return err
	}
	return d.removeUnused(ctx, decision.Object, resource.Digests(prev.Object))
}

// resume finishes a request whose change is already written.
func (d *Desk) resume(ctx context.Context, request validate.Request, entry *eventlog.Entry, uid string) (validate.Decision, error) {
	decision := validate.Decision{Object: entry.Object, Result: events.ResultUpdated}
	switch {
	case request.Delete:
		decision.Result = events.ResultDeleting
	case entry.Object.Head().Metadata.UID == uid:
		decision.Result = events.ResultCreated
	case holdsSecrets(request.Kind):
		earlier, err := d.SecretStore.Digests(ctx, resource.OwnerOf(entry.Object))
		if err != nil {
			return decision, err
		}
		return decision, d.removeUnused(ctx, entry.Object, earlier)
	}
	return decision, nil
}

func (d *Desk) removeUnused(ctx context.Context, o api.Object, digests []string) error {
	for _, digest := range digests {
		if !slices.Contains(resource.Digests(o), digest) {
			if err := d.SecretStore.Remove(ctx, resource.OwnerOf(o), digest); err != nil {
				return err
			}
		}
	}
	return nil
}

func holdsSecrets(kind api.Kind) bool {
	return kind == api.KindOf(&api.Instance{}) || kind == api.KindOf(&api.InstancePool{}) || kind == api.KindOf(&api.Secret{})
}

// tenantVault serves one decision. It keeps a failed read, which voids the
// decision rather than reject the request.
type tenantVault struct {
	ctx         context.Context
	secretStore *secretstore.Store
	tenant      string
	err         error
}

func (v *tenantVault) Digest(data string) string { return v.secretStore.Digest(v.tenant, []byte(data)) }

func (v *tenantVault) Recall(digest string) (string, bool) {
	data, err := v.secretStore.Get(v.ctx, v.tenant, digest)
	if err != nil && !errors.Is(err, secretstore.ErrNotFound) {
		v.err = err
	}
	return string(data), err == nil
}
