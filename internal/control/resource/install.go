package resource

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// UserDataProblem says why the system would pass over the text, in words that
// follow a field's name. Any format is allowed, since the image decides.
func UserDataProblem(text string) string {
	if strings.HasPrefix(text, "\ufeff#") {
		return "begins with a byte order mark, which hides its first line from cloud-init: save it as UTF-8 without one"
	}
	return ""
}

// NetworkDataProblem says why the text is no network_data.json, in words that
// follow a field's name. It quotes nothing, since the text is a secret.
func NetworkDataProblem(text string) string {
	var data struct {
		Links    *[]struct{ ID string }
		Networks []struct{ Link string }
		Services []struct{}
	}
	if json.Unmarshal([]byte(text), &data) != nil || data.Links == nil {
		return `must be OpenStack's network_data.json: a JSON object with the lists "links" and "networks", and no byte order mark. ` +
			"Netplan's and cloud-init's own formats are not read from a config drive: convert it, or leave it out to have it written for you"
	}
	links := map[string]bool{}
	for _, link := range *data.Links {
		links[link.ID] = true
	}
	for n, network := range data.Networks {
		if !links[network.Link] {
			return fmt.Sprintf(`has networks[%d] on no link: its "link" must be the "id" of one of "links"`, n)
		}
	}
	return ""
}

// Installed returns only the fields of spec that an install puts on the host.
func Installed(spec *api.InstanceSpec) api.InstanceSpec { return WithInstall(api.InstanceSpec{}, spec) }

// WithInstall returns spec with those fields as they are in from.
func WithInstall(spec api.InstanceSpec, from *api.InstanceSpec) api.InstanceSpec {
	spec.Image, spec.Template, spec.TemplateParameters, spec.SSHKeys = from.Image, from.Template, from.TemplateParameters, from.SSHKeys
	spec.UserDataDigest, spec.UserDataSecret = from.UserDataDigest, from.UserDataSecret
	spec.NetworkDataDigest, spec.NetworkDataSecret = from.NetworkDataDigest, from.NetworkDataSecret
	return spec
}
