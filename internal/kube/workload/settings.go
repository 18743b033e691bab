package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
)

// Settings are all that an operator chooses about the workloads. The chart's
// values have the same names.
type Settings struct {
	Image            string   `json:"image"`
	ImagePullPolicy  string   `json:"imagePullPolicy"`
	ImagePullSecrets []string `json:"imagePullSecrets"`
	// Port is that of the configuration's http.listen.
	Port    int     `json:"port"`
	Secrets Secrets `json:"secrets"`
	Gateway Gateway `json:"gateway"`
	// BackendToken gives the services that use the back end their
	// ServiceAccount's token, as Metal3 needs.
	BackendToken bool `json:"backendToken"`
	// Stopped leaves every service without pods, as a restore needs.
	Stopped bool `json:"stopped"`
	// Defaults fill what an entry of Services leaves out.
	Defaults Service            `json:"defaults"`
	Services map[string]Service `json:"services"`
}

// Secrets names the Secrets that pods mount. Only Key is required.
type Secrets struct {
	// Key holds metalbus.key, and TLS the ca.pem that verifies NATS.
	Key string `json:"key"`
	TLS string `json:"tls"`
	// Backend and Network hold drivers' files, for the services that use them.
	Backend string `json:"backend"`
	Network string `json:"network"`
	// Jobs has the job runner's token.
	Jobs string `json:"jobs,omitempty"`
	// HTTP has the certificate and the key of the HTTP API.
	HTTP string `json:"http,omitempty"`
}

// Gateway makes networking's pod the gateway of the linux manager.
type Gateway struct {
	Enabled bool `json:"enabled"`
	// KeepNetworks lets the networks outlast the pod, which Kubernetes allows
	// only to a privileged one.
	KeepNetworks bool `json:"keepNetworks"`
}

// Service is what can be set for each service.
type Service struct {
	Enabled           *bool             `json:"enabled"`
	Replicas          *int              `json:"replicas"`
	Resources         *Resources        `json:"resources"`
	NodeSelector      map[string]string `json:"nodeSelector"`
	Affinity          map[string]any    `json:"affinity"`
	Tolerations       []map[string]any  `json:"tolerations"`
	PriorityClassName *string           `json:"priorityClassName"`
	// HostPaths are folders of the node, mounted read-only at the same place.
	HostPaths []string `json:"hostPaths"`
}

// Default returns the settings that a file does not have to repeat.
func Default() Settings {
	return Settings{Image: "localhost/metalbus:dev", ImagePullPolicy: "IfNotPresent", Port: 9750, Secrets: Secrets{Key: "metalbus", TLS: "metalbus"}}
}

// Read reads YAML or JSON over the defaults, and validates it.
func Read(from io.Reader) (Settings, error) {
	s := Default()
	if err := config.Read(from, "", &s); err != nil {
		return s, err
	}
	return s, s.validate()
}

// validate leaves to the API server what it explains as well.
func (s Settings) validate() error {
	var problems []error
	check := func(holds bool, otherwise string) {
		if !holds {
			problems = append(problems, errors.New(otherwise))
		}
	}
	checkService := func(field string, one Service) {
		check(one.Replicas == nil || *one.Replicas >= 0, field+".replicas: must not be negative")
		check(!slices.ContainsFunc(one.HostPaths, func(p string) bool { return !path.IsAbs(p) }), field+".hostPaths: must be absolute")
	}
	check(s.Image != "", "image: is required")
	check(slices.Contains([]string{"Always", "IfNotPresent", "Never"}, s.ImagePullPolicy), "imagePullPolicy: must be Always, IfNotPresent or Never")
	check(s.Port >= 1024 && s.Port <= 65535, "port: must be from 1024 to 65535")
	check(s.Secrets.Key != "", "secrets.key: is required")
	checkService("defaults", s.Defaults)
	for _, name := range slices.Sorted(maps.Keys(s.Services)) {
		if err := daemon.CheckNames([]string{name}); err != nil {
			problems = append(problems, fmt.Errorf("services: %w", err))
		}
		checkService("services."+name, s.Services[name])
	}
	replicas := s.Services[service.Networking].Replicas
	check(!s.Gateway.Enabled || replicas == nil || *replicas <= 1, "services.networking.replicas: the linux gateway is one machine, so it can have no standby")
	return errors.Join(problems...)
}

// CheckName refuses a name that cannot begin the objects' names.
func CheckName(name string) error {
	if len(validation.IsDNS1035Label(name)) > 0 || len(name) > 40 {
		return fmt.Errorf("name %q: must be at most 40 lower-case letters, digits and inner hyphens, and begin with a letter", name)
	}
	return nil
}

// of returns a service's settings, with no pointer nil.
func (s Settings) of(name string) Service {
	own, shared := s.Services[name], s.Defaults
	own.Enabled = cmp.Or(own.Enabled, shared.Enabled, new(true))
	own.Replicas = cmp.Or(own.Replicas, shared.Replicas, new(2))
	if s.Stopped {
		own.Replicas = new(0)
	}
	own.PriorityClassName = cmp.Or(own.PriorityClassName, shared.PriorityClassName, new(""))
	own.Resources = withRequests(*cmp.Or(own.Resources, shared.Resources, &Resources{}))
	if own.NodeSelector == nil {
		own.NodeSelector = shared.NodeSelector
	}
	if own.Affinity == nil {
		own.Affinity = shared.Affinity
	}
	if own.Tolerations == nil {
		own.Tolerations = shared.Tolerations
	}
	if own.HostPaths == nil {
		own.HostPaths = shared.HostPaths
	}
	return own
}

// withRequests adds the requests that are missing, within the limits.
func withRequests(r Resources) *Resources {
	all := requests("50m", "128Mi")
	for name, request := range all {
		if limit, ok := r.Limits[name]; ok && limit.Cmp(request) < 0 {
			all[name] = limit
		}
	}
	maps.Copy(all, r.Requests)
	return &Resources{Requests: all, Limits: r.Limits}
}

func requests(cpu, memory string) map[string]resource.Quantity {
	return map[string]resource.Quantity{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
}
