package ironic

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/pkg/api"
)

// A clouds.yaml is shared with other tools, so only keys that bear on the way to
// Ironic are judged. gophercloud drops in silence those that it does not know.
var (
	authKeys = strings.Fields(`auth_url token username user_id password application_credential_id application_credential_name
		application_credential_secret system_scope project_name project_id user_domain_name user_domain_id project_domain_name
		project_domain_id domain_name domain_id default_domain trust_id allow_reauth endpoint`)
	cloudKeys = strings.Fields(`auth_type region_name interface endpoint_type verify insecure cacert cert key api_timeout endpoint
		baremetal_endpoint_override baremetal_region_name baremetal_interface baremetal_api_version identity_api_version`)
	authTypes     = strings.Fields(`password v3password token v3token v3applicationcredential http_basic none`)
	endpointKinds = strings.Fields(`public internal admin publicURL internalURL adminURL`)
)

// cloudEntry has the keys of one cloud, those under auth as auth.KEY.
type cloudEntry map[string]string

// readCloud logs in as the entry says. It fills in what the settings leave open.
func (s *session) readCloud(settings *Settings) (trust *tls.Config, err error) {
	file, entry, err := readCloudEntry(*settings)
	if err = cmp.Or(err, entry.check()); err != nil {
		return nil, fmt.Errorf("cloud: %s: %w", settings.Cloud, err)
	}
	defer func() {
		// gophercloud dereferences an entry's auth without checking it.
		if recover() != nil {
			err = fmt.Errorf("cloud: %q has no auth section; for an Ironic without authentication set url alone", settings.Cloud)
		}
	}()
	options := []clouds.ParseOption{clouds.WithCloudName(settings.Cloud), clouds.WithLocations(file)}
	if region := entry["baremetal_region_name"]; region != "" {
		options = append(options, clouds.WithRegion(region))
	}
	if kind := entry["baremetal_interface"]; kind != "" {
		options = append(options, clouds.WithEndpointType(kind))
	}
	if strings.EqualFold(entry["insecure"], "true") {
		options = append(options, clouds.WithInsecure(true))
	}
	if s.auth, s.catalog, trust, err = clouds.Parse(options...); err != nil {
		return nil, fmt.Errorf("cloud: %w", err)
	}
	s.useAuthOf(entry)
	settings.URL = cmp.Or(settings.URL, entry.endpoint())
	settings.Timeout = cmp.Or(settings.Timeout, api.Duration(entry.timeout()))
	if s.auth.IdentityEndpoint == "" && settings.URL == "" {
		return nil, fmt.Errorf("url: is needed, because the cloud %q has neither auth_url nor endpoint", settings.Cloud)
	}
	return cmp.Or(trust, &tls.Config{}), nil
}

func (s *session) useAuthOf(entry cloudEntry) {
	switch entry["auth_type"] {
	case "none":
		s.auth.IdentityEndpoint, s.auth.Username = "", ""
	case "http_basic":
		s.auth.IdentityEndpoint = ""
	}
	if domain := entry["auth.default_domain"]; s.auth.Username != "" && s.auth.DomainID+s.auth.DomainName == "" {
		s.auth.DomainID = domain
	}
	if scope := s.auth.Scope; scope != nil && scope.ProjectName != "" && scope.DomainID+scope.DomainName == "" {
		scope.DomainID = entry["auth.default_domain"]
	}
	// A bare token cannot be renewed.
	s.auth.AllowReauth = s.auth.TokenID == ""
}

// readCloudEntry finds the file as OpenStack's tools do, and lays the secure.yaml beside it over the entry.
func readCloudEntry(settings Settings) (file string, entry cloudEntry, err error) {
	if file = cmp.Or(settings.CloudsFile, os.Getenv("OS_CLIENT_CONFIG_FILE")); file == "" {
		own, _ := os.UserConfigDir() // without one, the other places are left
		places := []string{"clouds.yaml", filepath.Join(own, "openstack", "clouds.yaml"), "/etc/openstack/clouds.yaml"}
		file = places[max(0, slices.IndexFunc(places, func(place string) bool { _, err := os.Stat(place); return err == nil }))]
	}
	entry = cloudEntry{}
	for _, path := range []string{file, filepath.Join(filepath.Dir(file), "secure.yaml")} {
		text, err := os.ReadFile(path)
		if path != file && errors.Is(err, os.ErrNotExist) {
			break
		}
		if err != nil {
			return "", nil, err
		}
		var all struct{ Clouds map[string]map[string]any }
		if yaml.Unmarshal(text, &all) != nil { // its error may quote a password
			return "", nil, fmt.Errorf("%s is not YAML with a mapping under clouds", path)
		}
		if _, found := all.Clouds[settings.Cloud]; !found && path == file {
			return "", nil, fmt.Errorf("%q not found under clouds in %s", settings.Cloud, path)
		}
		entry.add("", all.Clouds[settings.Cloud])
	}
	return file, entry, nil
}

func (e cloudEntry) add(prefix string, values map[string]any) {
	for key, value := range values {
		if auth, isMapping := value.(map[string]any); isMapping && prefix+key == "auth" {
			e.add("auth.", auth)
		} else if value != nil {
			e[prefix+key] = fmt.Sprint(value)
		}
	}
}

func (e cloudEntry) endpoint() string {
	return cmp.Or(e["baremetal_endpoint_override"], e["auth.endpoint"], e["endpoint"])
}

func (e cloudEntry) timeout() time.Duration {
	timeout, _ := time.ParseDuration(e["api_timeout"] + "s") // check refuses what gives none
	return timeout
}

func (e cloudEntry) check() error {
	var problems config.Problems
	for _, key := range slices.Sorted(maps.Keys(e)) {
		inner, underAuth := strings.CutPrefix(key, "auth.")
		spelt := strings.ReplaceAll(key, "-", "_")
		switch {
		case underAuth:
			problems.Refuse(!slices.Contains(authKeys, inner), key+": is not supported")
		case slices.Contains(cloudKeys, spelt):
			problems.Refuse(spelt != key, key+": write it as "+spelt)
		case strings.HasPrefix(spelt, "baremetal_introspection_"): // another service
		default:
			problems.Refuse(slices.Contains(authKeys, spelt), key+": belongs under auth")
			problems.Refuse(strings.HasPrefix(spelt, "baremetal_") || strings.HasPrefix(spelt, "identity_"), key+": is not supported")
		}
	}
	oneOf := func(key string, known ...string) {
		problems.Refuse(e[key] != "" && !slices.Contains(known, e[key]), key+": must be one of "+strings.Join(known, ", "))
	}
	oneOf("auth_type", authTypes...)
	oneOf("identity_api_version", "3", "3.0")
	for _, key := range []string{"interface", "endpoint_type", "baremetal_interface"} {
		oneOf(key, endpointKinds...)
	}
	problems.Refuse(e["regions"] != "" && e["region_name"]+e["baremetal_region_name"] == "", "regions: name the one to use in region_name")
	problems.Refuse(e["api_timeout"] != "" && e.timeout() <= 0, "api_timeout: must be a number of seconds")
	problems.Refuse(e["auth.auth_url"]+e["profile"]+e["cloud"] == "" && e["auth.token"]+e["auth.application_credential_secret"] != "",
		"auth.auth_url: is needed with a token or an application credential")
	if e.endpoint() != "" {
		var address config.Problems
		address.CheckURL(e.endpoint(), "")
		problems.Refuse(len(address) > 0, "endpoint: must look like https://ironic.example:6385, without credentials")
	}
	return errors.Join(problems...)
}
