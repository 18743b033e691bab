package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
)

// ValidateFile is Validate for what was read from a file in dir. It also refuses a key
// that would have no effect. Validate allows those, as a Config made in code may have them.
func (c *Config) ValidateFile(dir string) error {
	var problems Problems
	defaults := Default()
	problems.Refuse(!c.NATS.Embedded() && c.NATS.Listen != "" && c.NATS.Listen != defaults.NATS.Listen,
		"nats.listen: is for the embedded server, and nats.urls names an outside one")
	problems.Refuse(!c.NATS.Embedded() && c.NATS.StoreDir != "" && c.NATS.StoreDir != filepath.Join(dir, defaults.NATS.StoreDir),
		"nats.storeDir: is for the embedded server, and nats.urls names an outside one")
	problems.Refuse(c.API.HTTP.Listen == "" && c.API.HTTP.TLSCertFile != "", "api.http.tlsCertFile: has no use without api.http.listen")
	problems.Refuse(c.API.HTTP.Listen == "" && c.API.SignOn.Issuer != "", "api.signOn: has no use without api.http.listen")
	problems.Refuse(!c.Kubernetes.DiscoverManagers && c.Kubernetes.KubeconfigFile+c.Kubernetes.Namespace != "",
		"kubernetes: kubeconfigFile and namespace have no use without discoverManagers; a driver has its own in its settings")
	problems.Refuse(c.Jobs.Driver.Driver == "" && !reflect.DeepEqual(c.Jobs, defaults.Jobs), "jobs.driver: is needed with the other keys of jobs")
	for _, reason := range slices.Sorted(maps.Keys(c.Janitor.Expected)) {
		problems.Refuse(reason != "default" && !IsStepReason(reason),
			fmt.Sprintf("janitor.expected: no step shows the reason %q; the troubleshooting page lists them", reason))
	}
	return errors.Join(c.Validate(), errors.Join(problems...))
}
