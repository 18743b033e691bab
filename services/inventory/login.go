package inventory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/redfish"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// lockoutPause is the wait after a wrong password. A BMC locks the account after a few in a row.
	lockoutPause = 15 * time.Minute
	probeTimeout = 20 * time.Second
)

// loginDigest is made of the Secret's keyed digests, so nobody can guess a password from it.
func (r *registrar) loginDigest(h *api.Host) string {
	bmc := h.Spec.BMC
	var keys map[string]string
	if secret, ok := eventlog.Follow[*api.Secret](r.loop.Reader(h), api.Fleet, bmc.CredentialsSecret); ok {
		keys = secret.Spec.DataDigests
	}
	return resource.Digest(keys[api.BMCUsernameKey], keys[api.BMCPasswordKey], bmc.CABundle, bmc.Insecure)
}

// refusal holds back the next attempt, until the time has come or the operator has changed something.
type refusal struct {
	generation      int64
	loginDigest     string
	until           time.Time
	reason, message string
}

// withBMC runs a step that needs the host's login, and reports its error. told has
// the digests to record once the back end knows that login.
func (r *registrar) withBMC(ctx context.Context, h *api.Host, doing string, step func(bmc backend.BMC, told api.Enrolment) (reconcile.Result, error)) reconcile.Result {
	// The digests come first: a Secret that changes meanwhile is then passed on again.
	told := api.Enrolment{Digest: resource.IdentityDigest(h), LoginDigest: r.loginDigest(h)}
	if stored, ok := r.refusals.Load(h.Metadata.UID); ok {
		switch last := stored.(refusal); {
		case last.generation != h.Metadata.Generation || last.loginDigest != told.LoginDigest:
			// Whoever waits for the result must not take the old refusal for it.
			r.refusals.Delete(h.Metadata.UID)
			resource.SetCondition(h, verifying)
			return reconcile.Again()
		case time.Now().Before(last.until):
			return reconcile.Waiting(last.reason, "%s", last.message).After(time.Until(last.until))
		}
		r.refusals.Delete(h.Metadata.UID)
	}
	bmc, err := r.BMCOf(ctx, nil, h)
	if errors.Is(err, service.ErrNoLogin) {
		return reconcile.Waiting("SecretMissing", "%v", err)
	}
	if err != nil {
		return reconcile.Error(err)
	}
	result, err := step(bmc, told)
	if err == nil {
		return result
	}
	text := withoutPassword(err.Error(), bmc.Password)
	refused, isRefusal := errors.AsType[*backend.Refusal](err)
	switch {
	case errors.Is(err, backend.ErrBusy):
		return r.backendFailed(doing, backend.ErrBusy)
	case !isRefusal:
		return r.backendFailed(doing, errors.New(text))
	}
	pause := time.Duration(r.Config.Provisioning.InventoryInterval)
	if refused.Reason == backend.ReasonWrongPassword {
		pause = lockoutPause
	}
	r.refusals.Store(h.Metadata.UID, refusal{h.Metadata.Generation, told.LoginDigest, time.Now().Add(pause), refused.Reason, text})
	return reconcile.Waiting(refused.Reason, "%s", text).After(pause)
}

// withoutPassword is for the words of a back end or a BMC, which may quote a request.
func withoutPassword(text, password string) string {
	if password == "" {
		return text
	}
	quoted, _ := json.Marshal(password) // it is text
	return strings.NewReplacer(password, "***", string(quoted[1:len(quoted)-1]), "***").Replace(text)
}

// probe asks a Redfish BMC itself, which names a wrong password or certificate before
// the back end is told anything. It also gives the MAC addresses that the BMC lists.
// The BMC may be within the back end's reach only, and then the stated ports have to do.
func probe(ctx context.Context, h *api.Host, bmc backend.BMC, told api.Enrolment) (wanted backend.Registration, seen []string, _ error) {
	wanted = backend.Registration{
		Host: resource.OwnerOf(h), Type: h.Spec.HostType, BMC: bmc, Revision: told.LoginDigest, Ports: h.Spec.Ports, Running: h.Spec.Enrol == api.EnrolAdopt,
	}
	if bmc.IPMI {
		return wanted, nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client, err := redfish.Open(ctx, bmc)
	if err == nil {
		defer client.Close()
		wanted.BMC.System = client.SystemPath()
		var nics []api.NIC
		nics, err = client.NICs()
		for _, nic := range nics {
			seen = append(seen, nic.MAC)
		}
	}
	refuse := func(reason, format string, args ...any) (backend.Registration, []string, error) {
		return wanted, nil, &backend.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	switch {
	case errors.Is(err, redfish.ErrLogin):
		return refuse(backend.ReasonWrongPassword, "the BMC refuses the login in Secret %s", h.Spec.BMC.CredentialsSecret)
	case errors.Is(err, redfish.ErrCertificate):
		return refuse(backend.ReasonBadCertificate, "%v", err)
	case errors.Is(err, redfish.ErrSystem):
		return refuse(backend.ReasonRefused, "spec.bmc.address: %v", err)
	case len(seen)+len(h.Spec.Ports) > 0 || isRegistered(h) && !resource.NewToBackend(h):
		return wanted, seen, nil
	case err != nil:
		return refuse(backend.ReasonBMCUnreachable, "%v; if only the back end can reach the BMC, state spec.ports", err)
	}
	return refuse(backend.ReasonRefused, "the BMC lists no MAC address by which to tell the server from others: state spec.ports")
}
