package requests

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

// carryOut is safe to repeat. The resource remembers the request that last
// changed it, and a new resource's uid follows from the request, so a second
// attempt finds the first one's copies in the secret store.
//
// It decides on the view, and compare-and-set finds out if that was behind. A
// verdict that writes nothing has no such check, so it needs a current view: the
// sender may have seen a deletion that makes room.
func (b *batch) carryOut(ctx context.Context, caller member.Caller, request validate.Request, cause eventlog.Cause) (validate.Decision, error) {
	uid := uuid.NewSHA1(uuid.NameSpaceURL, []byte(b.Log.ID()+"/"+request.Tenant+"/"+cause.Request)).String()
	for prev := b.Log.Peek(request.Key()); ; {
		if prev.Object != nil && (prev.Cause.Request == cause.Request || prev.Object.Head().Metadata.UID == uid) {
			return b.resume(ctx, request, prev, uid)
		}
		decision, err := b.decideFor(ctx, caller, request, prev, uid)
		switch {
		case err != nil:
		case decision.What != "":
			cause.Auth = withOwner(cause.Auth, decision.Object)
			if err = b.write(eventlog.WithCause(ctx, cause), prev, decision); !errors.Is(err, eventlog.ErrConflict) {
				return decision, err
			}
			prev, err = b.Log.Reread(ctx, prev)
		case !b.synced:
			err = b.Log.Sync(ctx)
			prev, b.synced = b.Log.Peek(prev.Key), true
		case b.Log.Peek(prev.Key).Cause.Request == cause.Request:
			prev = b.Log.Peek(prev.Key) // an attempt that timed out was stored after all
		case len(decision.Problems) > 0 && !prev.Exists() && kinds.Of(request.Kind).HoldsSecrets():
			// An earlier attempt may have stored data for a resource that will now never be.
			return decision, b.SecretStore.RemoveAll(ctx, api.Owner{Tenant: request.Tenant, Name: request.Name, UID: uid})
		default:
			return decision, nil
		}
		if err != nil {
			return decision, err
		}
	}
}

func (h *Handler) decideFor(ctx context.Context, caller member.Caller, request validate.Request, prev *eventlog.Entry, uid string) (validate.Decision, error) {
	if problems := h.forbidden(caller, request); len(problems) > 0 {
		return validate.Decision{Problems: problems}, nil
	}
	decision, err := h.decide(ctx, request, prev, uid, false)
	return h.guardLogins(caller, prev.Object, decision), err
}

func (h *Handler) decide(ctx context.Context, request validate.Request, prev *eventlog.Entry, uid string, blind bool) (validate.Decision, error) {
	secrets := &tenantSecrets{ctx: ctx, secretStore: h.SecretStore, tenant: request.Tenant, blind: blind}
	facts := validate.Facts{UID: uid, Now: resource.Now(), SecretStore: secrets}
	if prev.Exists() {
		facts.Stored = prev.Object
	}
	decision := h.Rules.Decide(request, facts)
	return decision, secrets.err
}

func (h *Handler) write(ctx context.Context, prev *eventlog.Entry, decision validate.Decision) error {
	if err := h.CheckLease(); err != nil {
		return err
	}
	for _, data := range decision.Secrets {
		user := resource.OwnerOf(decision.Object)
		digest, err := h.SecretStore.Put(ctx, user, []byte(data))
		if err != nil {
			return err
		}
		h.Stored(user, digest, secretstore.StoredBytes(user, digest, len(data)))
	}
	if _, err := h.Log.Save(ctx, prev, decision.Object, decision.What); err != nil || !prev.Exists() {
		return err
	}
	return h.removeUnused(ctx, decision.Object, kinds.Digests(prev.Object))
}

// resume finishes a request whose change is already written.
func (h *Handler) resume(ctx context.Context, request validate.Request, entry *eventlog.Entry, uid string) (validate.Decision, error) {
	decision := validate.Decision{Object: entry.Object, Result: events.ResultUpdated}
	switch {
	case request.What == events.DeletionRequested:
		decision.Result = events.ResultDeleting
	case entry.Object.Head().Metadata.UID == uid:
		decision.Result = events.ResultCreated
	case kinds.Of(request.Kind).HoldsSecrets():
		earlier, err := h.SecretStore.Digests(ctx, resource.OwnerOf(entry.Object))
		if err != nil {
			return decision, err
		}
		return decision, h.removeUnused(ctx, entry.Object, earlier)
	}
	return decision, nil
}

func (h *Handler) removeUnused(ctx context.Context, o api.Object, digests []string) error {
	for _, digest := range digests {
		if !slices.Contains(kinds.Digests(o), digest) {
			if err := h.SecretStore.Remove(ctx, resource.OwnerOf(o), digest); err != nil {
				return err
			}
		}
	}
	return nil
}

// tenantSecrets serves one decision. It keeps a failed read, which voids the
// decision rather than reject the request.
type tenantSecrets struct {
	ctx         context.Context
	secretStore *secretstore.Store
	tenant      string
	// blind is for a reader's dry run, in which no stored text or true digest may play a part.
	blind bool
	err   error
}

func (t *tenantSecrets) Digest(data string) string {
	if t.blind {
		data = ""
	}
	return t.secretStore.Digest(t.tenant, []byte(data))
}

func (t *tenantSecrets) Recall(digest string) (string, bool) {
	data, err := t.secretStore.Get(t.ctx, t.tenant, digest)
	if err != nil && !errors.Is(err, secretstore.ErrNotFound) {
		t.err = err
	}
	if t.blind {
		data = nil
	}
	return string(data), err == nil
}
