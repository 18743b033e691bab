// Package metal3 drives hosts through Metal3's BareMetalHosts. It decides from
// the object and the marks on it alone, so a new process can take up any call
// that an old one left half done.
package metal3

import (
	"cmp"
	"fmt"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
)

var (
	hostResource     = schema.GroupVersionResource{Group: "metal3.io", Version: "v1alpha1", Resource: "baremetalhosts"}
	hardwareResource = hostResource.GroupVersion().WithResource("hardwaredata")
)

// Driver is a backend.Driver for the hosts of one cluster.
type Driver struct {
	client dynamic.Interface
	// namespace is empty for all.
	namespace string
	// home is where new hosts are made.
	home          string
	filter        labels.Selector
	typeLabel     string
	accept        Accept
	deployTimeout time.Duration
	// ironic is nil unless health is read from there.
	ironic backend.HealthSource

	hosts    *mirror[bareMetalHost, *bareMetalHost]
	hardware *mirror[hardwareData, *hardwareData]
}

var (
	_ backend.Driver    = (*Driver)(nil)
	_ backend.Restarter = (*Driver)(nil)
)

// New checks the settings and reads the files that they name. It contacts nothing.
func New(settings Settings, logger *zap.Logger) (*Driver, error) {
	filter, err := settings.validate()
	if err != nil {
		return nil, err
	}
	client, err := kubeclient.New(kubeclient.Settings{KubeconfigFile: settings.KubeconfigFile, Context: settings.Context, Namespace: settings.Namespace})
	if err != nil {
		return nil, err
	}
	d := &Driver{client: client, namespace: client.Namespace, home: client.Namespace, filter: filter, typeLabel: settings.typeLabel(), accept: settings.Accept}
	d.deployTimeout = cmp.Or(time.Duration(settings.DeployTimeout), defaultDeployTimeout)
	if settings.AllNamespaces {
		d.namespace = ""
	}
	d.hosts = newMirror[bareMetalHost](client, hostResource, d.namespace)
	d.hardware = newMirror[hardwareData](client, hardwareResource, d.namespace)
	if settings.Ironic != nil {
		everyNode := *settings.Ironic
		everyNode.Nodes = ironic.Filter{All: true}
		if d.ironic, err = ironic.New(everyNode, logger); err != nil {
			return nil, fmt.Errorf("ironic: %w", err)
		}
	}
	if settings.Hosts == (Filter{}) {
		logger.Warn("no BareMetalHost will be used: say which are for Metalbus in backend.settings.hosts")
	}
	return d, nil
}

// Name implements backend.Driver.
func (*Driver) Name() string { return "metal3" }

// MissingConsent implements backend.Consent.
func (d *Driver) MissingConsent(imaged bool) error {
	if imaged {
		return d.accept.require(startsImage, cleansMetadata)
	}
	return d.accept.require(skipsCleaning)
}

// AcceptsUnprovenWipe implements backend.Consent.
func (d *Driver) AcceptsUnprovenWipe() bool {
	return d.accept.MetadataOnlyCleaning || d.accept.NoCleaningAfterNoop
}
