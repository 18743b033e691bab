package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/metalbus/metalbus/docs"
)

// checkUnused refuses a key of the file that would have no effect. It is for a
// file alone, since programs that make a Config leave such values behind.
func (c *Config) checkUnused(defaultStore string) error {
	var problems Problems
	problems.Refuse(!c.NATS.Embedded() && c.NATS.Listen != "" && c.NATS.Listen != defaultNATS().Listen,
		"nats.listen: is for the embedded server, and nats.urls names an outside one")
	problems.Refuse(!c.NATS.Embedded() && c.NATS.StoreDir != "" && c.NATS.StoreDir != defaultStore,
		"nats.storeDir: is for the embedded server, and nats.urls names an outside one")
	problems.Refuse(c.API.HTTP.Listen == "" && c.API.HTTP.TLSCertFile != "", "api.http.tlsCertFile: has no use without api.http.listen")
	problems.Refuse(!c.Kubernetes.DiscoverManagers && c.Kubernetes.KubeconfigFile+c.Kubernetes.Namespace != "",
		"kubernetes: kubeconfigFile and namespace have no use without discoverManagers; a driver has its own in its settings")
	problems.Refuse(c.Jobs.Driver.Driver == "" && !reflect.DeepEqual(c.Jobs, defaultJobs()), "jobs.driver: is needed with the other keys of jobs")
	for _, reason := range slices.Sorted(maps.Keys(c.Janitor.Expected)) {
		problems.Refuse(reason != "default" && !docs.Explains(reason),
			fmt.Sprintf("janitor.expected: no step shows the reason %q; the troubleshooting page lists them", reason))
	}
	return errors.Join(problems...)
}
