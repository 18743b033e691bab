package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// ErrNoLogin means that a host has no spec.bmc, or that its Secret lacks something.
var ErrNoLogin = errors.New("the BMC's login is not known")

// BMCOf gives the host's BMC with its login. A change of the Secret wakes r, which may be nil.
func (e Env) BMCOf(ctx context.Context, r *eventlog.Reader, h *api.Host) (backend.BMC, error) {
	spec := h.Spec.BMC
	if spec == nil {
		return backend.BMC{}, ErrNoLogin
	}
	address, err := resource.ParseBMCAddress(spec.Address)
	if err != nil {
		return backend.BMC{}, fmt.Errorf("spec.bmc.address: %w", err)
	}
	if r != nil {
		r.Await(resource.KeyFor[*api.Secret](api.Fleet, spec.CredentialsSecret))
	}
	secret, ok := eventlog.Get[*api.Secret](e.Log, api.Fleet, spec.CredentialsSecret)
	if !ok {
		return backend.BMC{}, fmt.Errorf("%w: Secret %q does not exist in fleet", ErrNoLogin, spec.CredentialsSecret)
	}
	var login [2]string
	for i, key := range []string{api.BMCUsernameKey, api.BMCPasswordKey} {
		digest := secret.Spec.DataDigests[key]
		if digest == "" {
			return backend.BMC{}, fmt.Errorf("%w: Secret %q has no key %q", ErrNoLogin, spec.CredentialsSecret, key)
		}
		text, err := e.SecretStore.GetOwn(ctx, resource.OwnerOf(secret), digest)
		if err != nil {
			return backend.BMC{}, fmt.Errorf("read Secret %q: %w", spec.CredentialsSecret, err)
		}
		login[i] = string(text)
	}
	return backend.BMC{BMCAddress: address, Username: login[0], Password: login[1], CABundle: spec.CABundle, Insecure: spec.Insecure}, nil
}
