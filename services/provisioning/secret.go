package provisioning

import (
	"cmp"
	"context"
	"fmt"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonSecretMissing = "SecretMissing"

// secretDigest resolves a reference, or says what it lacks. A Secret whose
// deletion waits for its users still serves them.
func (p *provisioner) secretDigest(i *api.Instance, field string, ref *api.SecretKeyRef) (digest, lack string) {
	if ref == nil {
		return "", ""
	}
	secret, ok := eventlog.Follow[*api.Secret](p.instances.Reader(i), i.Metadata.Tenant, ref.Name)
	if !ok || resource.Deleting(secret) && !resource.Held(secret, service.API) {
		return "", fmt.Sprintf("%s: Secret %q does not exist", field, ref.Name)
	}
	if digest = secret.Spec.DataDigests[ref.Key]; digest == "" {
		lack = fmt.Sprintf("%s: Secret %q has no key %q", field, ref.Name, ref.Key)
	}
	return digest, lack
}

// driveDigests name the tenant's own data for a config drive, wherever it is kept.
func (p *provisioner) driveDigests(i *api.Instance) (user, network, lack string) {
	user, userLack := p.secretDigest(i, "spec.userDataSecret", i.Spec.UserDataSecret)
	network, networkLack := p.secretDigest(i, "spec.networkDataSecret", i.Spec.NetworkDataSecret)
	return cmp.Or(user, i.Spec.UserDataDigest), cmp.Or(network, i.Spec.NetworkDataDigest), cmp.Or(userLack, networkLack)
}

// secretError is a Secret that the tenant must supply or mend.
type secretError struct{ reason, message string }

func (e secretError) Error() string { return e.message }

// ownData reads the user data and the network data that the tenant gave, if any.
func (p *provisioner) ownData(ctx context.Context, i *api.Instance) (user, network []byte, err error) {
	userDigest, networkDigest, lack := p.driveDigests(i)
	if lack != "" {
		return nil, nil, secretError{reasonSecretMissing, lack}
	}
	if userDigest != "" {
		if user, err = p.storedData(ctx, i, i.Spec.UserDataSecret, userDigest); err != nil {
			return nil, nil, fmt.Errorf("user data: %w", err)
		}
	}
	if problem := resource.UserDataProblem(string(user)); problem != "" && i.Spec.UserDataSecret != nil {
		return nil, nil, secretError{"SecretInvalid", "spec.userDataSecret: the key's text " + problem}
	}
	if networkDigest == "" {
		return user, nil, nil
	}
	if network, err = p.storedData(ctx, i, i.Spec.NetworkDataSecret, networkDigest); err != nil {
		return nil, nil, fmt.Errorf("network data: %w", err)
	}
	// api has validated what was given inline, but a Secret can change.
	if problem := resource.NetworkDataProblem(string(network)); problem != "" && i.Spec.NetworkDataSecret != nil {
		return nil, nil, secretError{"SecretInvalid", "spec.networkDataSecret: the key's text " + problem}
	}
	return user, network, nil
}

// storedData reads the instance's own copy, unless the text is a Secret's.
func (p *provisioner) storedData(ctx context.Context, i *api.Instance, from *api.SecretKeyRef, digest string) ([]byte, error) {
	if from != nil {
		return p.SecretStore.Get(ctx, i.Metadata.Tenant, digest)
	}
	return p.SecretStore.GetOwn(ctx, resource.OwnerOf(i), digest)
}
