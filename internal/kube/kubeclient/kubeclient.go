// Package kubeclient connects to a Kubernetes API server.
package kubeclient

import (
	"errors"
	"fmt"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/metalbus/metalbus/internal/control/lease"
)

// Settings pick a cluster. Left empty they find it as kubectl does: in
// $KUBECONFIG or ~/.kube/config, else from the pod's ServiceAccount.
type Settings struct {
	KubeconfigFile string `json:"kubeconfigFile,omitempty"`
	// Context is one of the kubeconfig's, by default its current one.
	Context string `json:"context,omitempty"`
	// Namespace is by default the context's, or the pod's.
	Namespace string `json:"namespace,omitempty"`
}

// Client is a dynamic client, and the namespace that it was asked to work in.
type Client struct {
	dynamic.Interface
	Namespace string
}

// New reads the credentials and contacts nothing. A call has no time limit but
// its context's, so that a watch can last.
func New(s Settings) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = s.KubeconfigFile, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: s.Context}
	overrides.Context.Namespace = s.Namespace
	source := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if err := checkKubeconfig(source, s); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config, err := source.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("find the Kubernetes cluster: name a kubeconfig, set KUBECONFIG, or run in a pod with a ServiceAccount token")
	}
	if err != nil {
		return nil, fmt.Errorf("find the Kubernetes cluster: %w", err)
	}
	namespace, _, err := source.Namespace()
	if err != nil {
		return nil, fmt.Errorf("find the Kubernetes namespace: %w", err)
	}
	config.UserAgent, config.QPS, config.Burst, config.WarningHandler = "metalbus", 100, 200, rest.NoWarnings{}
	config.Wrap(lease.Guard)
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("use the Kubernetes cluster at %s: %w", config.Host, err)
	}
	return &Client{Interface: client, Namespace: namespace}, nil
}
