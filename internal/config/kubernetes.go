package config

// Kubernetes is the cluster that the services run in.
type Kubernetes struct {
	// DiscoverManagers adds the network managers of labelled ConfigMaps.
	DiscoverManagers bool `json:"discoverManagers,omitempty"`
	// KubeconfigFile and Namespace are by default the pod's own.
	KubeconfigFile string `json:"kubeconfigFile,omitempty"`
	Namespace      string `json:"namespace,omitempty"`
}
