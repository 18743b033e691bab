// Package workload defines the Kubernetes objects that run the services.
package workload

import (
	"fmt"
	"io"
	"maps"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
)

const (
	// InstanceLabel holds the installation's name.
	InstanceLabel = "app.kubernetes.io/instance"
	// ConfigKey is the configuration's key in the installation's ConfigMap.
	ConfigKey = "metalbus.yaml"
	// User is the user and group of the image.
	User = 65532

	digestAnnotation = "metalbus.io/config-digest"
	mountRoot        = "/etc/metalbus/"
	rbacGroup        = "rbac.authorization.k8s.io"
	// drainSeconds is how long a pod serves on once it is told to end. Kubernetes
	// takes it out of its Service at the same time, and each node hears of that later.
	drainSeconds = 10
)

// Source is a ConfigMap or Secret that a pod mounts.
type Source struct {
	Secret bool
	Name   string
	// Key is the one that is mounted. Empty means all.
	Key string
}

// Installation is one set of services in a namespace.
type Installation struct {
	// Name is that of the ConfigMap, and begins that of every object.
	Name string
	Settings
	// Digest, if set, sums up what a pod mounts, so that a change rolls it.
	Digest func([]Source) (string, error)
}

// Objects returns the objects of every service that is on, in the order in
// which they can be made. They name no namespace.
func (in Installation) Objects() ([]Object, error) {
	var all []Object
	for _, name := range daemon.Services() {
		if !*in.of(name).Enabled {
			continue
		}
		deployment, err := in.deployment(name)
		if err != nil {
			return nil, err
		}
		all = append(append(all, in.rights(name)...), deployment)
	}
	return all, nil
}

// Print writes the objects as YAML documents.
func (in Installation) Print(w io.Writer) error {
	objects, err := in.Objects()
	if err != nil {
		return err
	}
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "---\n%s", text); err != nil {
			return err
		}
	}
	return nil
}

func (in Installation) selector(name string) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "metalbus", InstanceLabel: in.Name, "app.kubernetes.io/component": name}
}

func (in Installation) object(apiVersion, kind, name string) Object {
	labels := in.selector(name)
	labels["app.kubernetes.io/managed-by"] = "metalbus"
	return Object{APIVersion: apiVersion, Kind: kind, Metadata: Metadata{Name: in.Name + "-" + name, Labels: labels}}
}

// rules are nil but for the services that follow the managers' ConfigMaps, or copy the mark.
func (in Installation) rules(name string) []rule {
	configMaps := rule{APIGroups: []string{""}, Resources: []string{"configmaps"}}
	switch {
	case daemon.NeedsManagers(name):
		configMaps.Verbs = []string{"list", "watch"}
	case name == markCopier:
		configMaps.ResourceNames, configMaps.Verbs = []string{MarkName(in.Name)}, []string{"create", "patch"}
	default:
		return nil
	}
	return []rule{configMaps}
}

func (in Installation) rights(name string) []Object {
	account := in.object("v1", "ServiceAccount", name)
	if in.rules(name) == nil {
		return []Object{account}
	}
	role, binding := in.object(rbacGroup+"/v1", "Role", name), in.object(rbacGroup+"/v1", "RoleBinding", name)
	role.Rules = in.rules(name)
	binding.RoleRef = &reference{APIGroup: rbacGroup, Kind: role.Kind, Name: role.Metadata.Name}
	binding.Subjects = []reference{{Kind: account.Kind, Name: account.Metadata.Name}}
	return []Object{account, role, binding}
}

func (in Installation) deployment(name string) (Object, error) {
	spec := &deploymentSpec{
		Replicas: *in.of(name).Replicas,
		Strategy: strategy{Type: "RollingUpdate", RollingUpdate: map[string]int{"maxSurge": 1, "maxUnavailable": 0}},
	}
	spec.Selector.MatchLabels = in.selector(name)
	spec.Template.Spec = in.pod(name)
	spec.Template.Metadata = Metadata{
		Labels:      maps.Clone(spec.Selector.MatchLabels),
		Annotations: map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": strconv.Itoa(in.Port)},
	}
	sources := in.mountFiles(name, &spec.Template.Spec)
	in.mountMark(name, &spec.Template.Spec)
	if in.Digest != nil {
		digest, err := in.Digest(sources)
		if err != nil {
			return Object{}, err
		}
		spec.Template.Metadata.Annotations[digestAnnotation] = digest
	}
	if name == service.Networking && in.Gateway.Enabled {
		in.Gateway.grant(spec)
	}
	deployment := in.object("apps/v1", "Deployment", name)
	deployment.Spec = spec
	return deployment, nil
}

// pod meets the Pod Security Standard "restricted".
func (in Installation) pod(name string) pod {
	own := in.of(name)
	p := pod{
		ServiceAccountName: in.Name + "-" + name, DNSPolicy: "ClusterFirst",
		AutomountToken:  in.rules(name) != nil || in.BackendToken && daemon.NeedsBackend(name),
		SecurityContext: podSecurity{RunAsNonRoot: true, RunAsUser: User, RunAsGroup: User, FSGroup: User, SeccompProfile: profile{"RuntimeDefault"}},
		NodeSelector:    own.NodeSelector, Affinity: own.Affinity, Tolerations: own.Tolerations, PriorityClassName: *own.PriorityClassName,
		Containers: []container{{
			Name: name, Image: in.Image, ImagePullPolicy: in.ImagePullPolicy,
			Command: []string{"/metalbus"}, Args: []string{"serve", name, "--config", mountRoot + "config/" + ConfigKey},
			Ports:         []port{{Name: "http", ContainerPort: in.Port, Protocol: "TCP"}},
			LivenessProbe: probe{HTTPGet: httpGet{"/healthz", "http"}, PeriodSeconds: 10, TimeoutSeconds: 5, FailureThreshold: 6},
			// An election in NATS fails every replica's probe at once, and must not leave a Service with none.
			ReadinessProbe:  probe{HTTPGet: httpGet{"/readyz", "http"}, PeriodSeconds: 2, TimeoutSeconds: 5, FailureThreshold: 20},
			Resources:       *own.Resources,
			SecurityContext: security{ReadOnlyRootFilesystem: true, Capabilities: capabilities{Drop: []string{"ALL"}}},
		}},
	}
	if name == service.API {
		p.Containers[0].Lifecycle.PreStop.Sleep.Seconds = drainSeconds
	}
	for _, secret := range in.ImagePullSecrets {
		p.ImagePullSecrets = append(p.ImagePullSecrets, reference{Name: secret})
	}
	for i, path := range own.HostPaths {
		p.attach(volume{Name: "host-" + strconv.Itoa(i), HostPath: &hostPath{path, "Directory"}}, mount{MountPath: path, ReadOnly: true})
	}
	return p
}

// mountFiles gives a service the configuration, and only the secrets that it uses.
func (in Installation) mountFiles(name string, p *pod) (sources []Source) {
	for _, m := range []struct {
		folder string
		source Source
		used   bool
	}{
		{"config", Source{Name: in.Name, Key: ConfigKey}, true},
		{"key", Source{Secret: true, Name: in.Secrets.Key, Key: config.DefaultKeyFile}, true},
		{"tls", Source{Secret: true, Name: in.Secrets.TLS, Key: "ca.pem"}, true},
		{"backend", Source{Secret: true, Name: in.Secrets.Backend}, daemon.NeedsBackend(name)},
		{"network", Source{Secret: true, Name: in.Secrets.Network}, daemon.NeedsManagers(name)},
		{"jobs", Source{Secret: true, Name: in.Secrets.Jobs}, daemon.NeedsJobs(name)},
		{"http", Source{Secret: true, Name: in.Secrets.HTTP}, name == service.API},
	} {
		if m.used && m.source.Name != "" {
			p.attach(m.source.volume(m.folder), mount{MountPath: mountRoot + m.folder, ReadOnly: true})
			sources = append(sources, m.source)
		}
	}
	return sources
}

func (s Source) volume(name string) volume {
	var items []item
	if s.Key != "" {
		items = []item{{Key: s.Key, Path: s.Key}}
	}
	if s.Secret {
		return volume{Name: name, Secret: &files{SecretName: s.Name, DefaultMode: 0o440, Items: items}}
	}
	return volume{Name: name, ConfigMap: &files{Name: s.Name, Items: items}}
}

func (p *pod) attach(v volume, m mount) {
	m.Name = v.Name
	p.Volumes = append(p.Volumes, v)
	p.Containers[0].VolumeMounts = append(p.Containers[0].VolumeMounts, m)
}
