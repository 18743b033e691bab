package metal3

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/pkg/api"
)

// defaultDeployTimeout leaves Ironic the time to give up first, and to say why.
const defaultDeployTimeout = 2 * time.Hour

// Settings say which cluster has the hosts, and which of them to use.
type Settings struct {
	// KubeconfigFile, Context and Namespace are as for kubectl. In a pod they
	// default to its own cluster and namespace.
	KubeconfigFile string `json:"kubeconfigFile,omitempty"`
	Context        string `json:"context,omitempty"`
	Namespace      string `json:"namespace,omitempty"`
	AllNamespaces  bool   `json:"allNamespaces,omitempty"`
	Hosts          Filter `json:"hosts,omitzero"`
	// HostTypeLabel is the label whose value is a host's type.
	HostTypeLabel string `json:"hostTypeLabel,omitempty"`
	Accept        Accept `json:"accept,omitzero"`
	// DeployTimeout bounds one provisioning.
	DeployTimeout api.Duration `json:"deployTimeout,omitzero"`
	// Ironic is the one behind Metal3. It is only asked for health.
	Ironic *ironic.Settings `json:"ironic,omitempty"`
}

// Filter selects hosts. Left empty it selects none.
type Filter struct {
	All bool `json:"all,omitempty"`
	// Selector is a Kubernetes label selector, such as "pool=metalbus,!spare".
	Selector string `json:"selector,omitempty"`
}

// Accept is the operator's consent to each promise that Metal3 weakens.
type Accept struct {
	ImageStartsAtOnce    bool `json:"imageStartsAtOnce,omitempty"`
	MetadataOnlyCleaning bool `json:"metadataOnlyCleaning,omitempty"`
	NoCleaningAfterNoop  bool `json:"noCleaningAfterNoop,omitempty"`
	OCIImages            bool `json:"ociImages,omitempty"`
}

var (
	startsImage = backend.Weakness{
		Setting: "backend.settings.accept.imageStartsAtOnce", Effect: "Metal3 starts the image on the provisioning network",
	}
	cleansMetadata = backend.Weakness{
		Setting: "backend.settings.accept.metadataOnlyCleaning", Effect: "Metal3 erases only the disks' metadata between tenants",
	}
	skipsCleaning = backend.Weakness{
		Setting: "backend.settings.accept.noCleaningAfterNoop", Effect: "Metal3 does not clean a host that ran without an image",
	}
	runsOCI = backend.Weakness{
		Setting: "backend.settings.accept.ociImages", Effect: "Metal3's Ironic may run an oci image in its ramdisk",
	}
)

func (a Accept) require(needed ...backend.Weakness) error {
	given := map[backend.Weakness]bool{
		startsImage: a.ImageStartsAtOnce, cleansMetadata: a.MetadataOnlyCleaning, skipsCleaning: a.NoCleaningAfterNoop, runsOCI: a.OCIImages,
	}
	var missing []backend.Weakness
	for _, weakness := range needed {
		if !given[weakness] {
			missing = append(missing, weakness)
		}
	}
	if missing == nil {
		return nil
	}
	return &backend.ConsentError{Missing: missing}
}

func (s Settings) typeLabel() string { return cmp.Or(s.HostTypeLabel, "metalbus.io/host-type") }

// validate also returns the filter, ready for use.
func (s Settings) validate() (labels.Selector, error) {
	var problems config.Problems
	problems.Refuse(s.Namespace != "" && len(validation.IsDNS1123Label(s.Namespace)) > 0, "namespace: is not the name of a Kubernetes namespace")
	problems.Refuse(s.Namespace != "" && s.AllNamespaces, "allNamespaces: cannot be combined with namespace")
	problems.Refuse(s.Hosts.All && s.Hosts.Selector != "", "hosts.all: cannot be combined with hosts.selector")
	problems.Refuse(len(validation.IsQualifiedName(s.typeLabel())) > 0, "hostTypeLabel: is not the key of a Kubernetes label")
	if i := s.Ironic; i != nil {
		idle := map[string]any{"nodes": i.Nodes, "nameSuffix": i.NameSuffix, "callbackTimeout": i.CallbackTimeout, "cleanSteps": i.CleanSteps, "accept": i.Accept}
		for _, key := range slices.Sorted(maps.Keys(idle)) {
			problems.Refuse(!reflect.ValueOf(idle[key]).IsZero(), "ironic."+key+": has no use here, since this Ironic is only asked for health")
		}
	}
	problems.Refuse(s.DeployTimeout < 0, "deployTimeout: must not be negative")
	filter, err := labels.Parse(s.Hosts.Selector)
	switch {
	case err != nil:
		problems = append(problems, fmt.Errorf("hosts.selector: %w", err))
	case filter.Empty() && !s.Hosts.All:
		filter = labels.Nothing()
	}
	return filter, errors.Join(problems...)
}
