package provisioning

import (
	"errors"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const reasonConsent = "ConsentMissing"

// missingConsent says what the operator must accept before this back end may
// serve the instance, if anything. It is asked before a host is given or stopped.
func (p *provisioner) missingConsent(i *api.Instance) string {
	return consentText(p.Hosts.MissingConsent(writesImage(i)))
}

func consentText(err error) string {
	if missing, ok := errors.AsType[*backend.ConsentError](err); ok {
		return missing.Error()
	}
	return ""
}
