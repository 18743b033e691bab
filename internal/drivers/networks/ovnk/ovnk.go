// Package ovnk is the k8s manager for a cluster that runs OVN-Kubernetes. A
// subnet is a ClusterUserDefinedNetwork with a namespace of its own, and a
// security group a NetworkPolicy in each such namespace of its network.
package ovnk

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	defaultPrefix        = "metalbus"
	defaultSettleTimeout = time.Minute
	// maxPrefix leaves room in a namespace's name for a hyphen and a uid.
	maxPrefix = 26
)

// Settings pick the cluster, as kubeclient.Settings do.
type Settings struct {
	KubeconfigFile string `json:"kubeconfigFile,omitempty"`
	Context        string `json:"context,omitempty"`
	// Prefix starts each name, and tells apart installations that share a cluster.
	Prefix string `json:"prefix,omitempty"`
	// SettleTimeout bounds a wait for OVN-Kubernetes.
	SettleTimeout api.Duration `json:"settleTimeout,omitzero"`
}

// Driver is the manager.
type Driver struct {
	cluster       *kubeclient.Client
	prefix        string
	settleTimeout time.Duration
}

var (
	_ fabric.Networks = (*Driver)(nil)
	_ fabric.Groups   = (*Driver)(nil)
	_ fabric.Auditor  = (*Driver)(nil)
)

// New checks the settings, and contacts nothing.
func New(s Settings, _ *zap.Logger) (*Driver, error) {
	d := &Driver{prefix: cmp.Or(s.Prefix, defaultPrefix), settleTimeout: cmp.Or(time.Duration(s.SettleTimeout), defaultSettleTimeout)}
	if len(d.prefix) > maxPrefix || validation.IsDNS1123Label(d.prefix) != nil {
		return nil, errors.New("prefix: must be a DNS label of at most 26 characters")
	}
	if d.settleTimeout < 0 {
		return nil, errors.New("settleTimeout: must not be negative")
	}
	var err error
	d.cluster, err = kubeclient.New(kubeclient.Settings{KubeconfigFile: s.KubeconfigFile, Context: s.Context})
	return d, err
}

// EnsureNetwork has nothing to build: a network is only a label on its subnets.
func (*Driver) EnsureNetwork(context.Context, fabric.Network) error { return nil }

// RemoveNetwork has nothing to remove.
func (*Driver) RemoveNetwork(context.Context, string) error { return nil }

// Audit leaves out what the cluster is already deleting.
func (d *Driver) Audit(ctx context.Context) (found []fabric.Stamped, err error) {
	for _, k := range []kind{namespaces, networks, policies} {
		all, err := d.list(ctx, k, stamps{})
		if err != nil {
			return nil, err
		}
		for _, o := range all {
			for _, stamped := range k.audited {
				if id := o.GetLabels()[labelPrefix+stamped]; id != "" && o.GetDeletionTimestamp() == nil {
					found = append(found, fabric.Stamped{Kind: stamped, ID: id, Where: k.describe(o.GetNamespace(), o.GetName())})
				}
			}
		}
	}
	return found, nil
}
