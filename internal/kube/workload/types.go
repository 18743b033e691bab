package workload

import "k8s.io/apimachinery/pkg/api/resource"

// These are the few parts of Kubernetes' types that the workloads use. A field
// that is written even when it is false is one whose drift must be undone.

// Object is one Kubernetes object.
type Object struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`

	Spec     *deploymentSpec `json:"spec,omitempty"`
	Rules    []rule          `json:"rules,omitempty"`
	RoleRef  *reference      `json:"roleRef,omitempty"`
	Subjects []reference     `json:"subjects,omitempty"`
}

// Metadata names and labels an object.
type Metadata struct {
	Name        string            `json:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type rule struct {
	APIGroups     []string `json:"apiGroups"`
	Resources     []string `json:"resources"`
	ResourceNames []string `json:"resourceNames,omitempty"`
	Verbs         []string `json:"verbs"`
}

type reference struct {
	APIGroup string `json:"apiGroup,omitempty"`
	Kind     string `json:"kind,omitempty"`
	Name     string `json:"name"`
}

type deploymentSpec struct {
	Replicas int `json:"replicas"`
	Selector struct {
		MatchLabels map[string]string `json:"matchLabels"`
	} `json:"selector"`
	Strategy strategy `json:"strategy"`
	Template struct {
		Metadata Metadata `json:"metadata"`
		Spec     pod      `json:"spec"`
	} `json:"template"`
}

type strategy struct {
	Type          string         `json:"type"`
	RollingUpdate map[string]int `json:"rollingUpdate,omitempty"`
}

type pod struct {
	ServiceAccountName string            `json:"serviceAccountName"`
	AutomountToken     bool              `json:"automountServiceAccountToken"`
	EnableServiceLinks bool              `json:"enableServiceLinks"`
	HostNetwork        bool              `json:"hostNetwork"`
	DNSPolicy          string            `json:"dnsPolicy"`
	SecurityContext    podSecurity       `json:"securityContext"`
	ImagePullSecrets   []reference       `json:"imagePullSecrets,omitempty"`
	NodeSelector       map[string]string `json:"nodeSelector,omitempty"`
	Affinity           map[string]any    `json:"affinity,omitempty"`
	Tolerations        []map[string]any  `json:"tolerations,omitempty"`
	PriorityClassName  string            `json:"priorityClassName,omitempty"`
	Containers         []container       `json:"containers"`
	Volumes            []volume          `json:"volumes"`
}

type podSecurity struct {
	RunAsNonRoot   bool    `json:"runAsNonRoot"`
	RunAsUser      int     `json:"runAsUser"`
	RunAsGroup     int     `json:"runAsGroup"`
	FSGroup        int     `json:"fsGroup"`
	SeccompProfile profile `json:"seccompProfile"`
}

type profile struct {
	Type string `json:"type"`
}

type container struct {
	Name            string    `json:"name"`
	Image           string    `json:"image"`
	ImagePullPolicy string    `json:"imagePullPolicy"`
	Command         []string  `json:"command"`
	Args            []string  `json:"args"`
	Env             []envVar  `json:"env,omitempty"`
	Ports           []port    `json:"ports,omitempty"`
	Lifecycle       lifecycle `json:"lifecycle,omitzero"`
	LivenessProbe   probe     `json:"livenessProbe,omitzero"`
	ReadinessProbe  probe     `json:"readinessProbe,omitzero"`
	Resources       Resources `json:"resources"`
	SecurityContext security  `json:"securityContext"`
	VolumeMounts    []mount   `json:"volumeMounts"`
}

type lifecycle struct {
	PreStop struct {
		Sleep struct {
			Seconds int `json:"seconds"`
		} `json:"sleep"`
	} `json:"preStop"`
}

type envVar struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type port struct {
	Name          string `json:"name"`
	ContainerPort int    `json:"containerPort"`
	Protocol      string `json:"protocol"`
}

type probe struct {
	HTTPGet          httpGet `json:"httpGet"`
	PeriodSeconds    int     `json:"periodSeconds"`
	TimeoutSeconds   int     `json:"timeoutSeconds"`
	FailureThreshold int     `json:"failureThreshold"`
}

type httpGet struct {
	Path string `json:"path"`
	Port string `json:"port"`
}

// Resources are a container's requests and limits.
type Resources struct {
	Requests map[string]resource.Quantity `json:"requests,omitempty"`
	Limits   map[string]resource.Quantity `json:"limits,omitempty"`
}

type security struct {
	Privileged               bool         `json:"privileged"`
	AllowPrivilegeEscalation bool         `json:"allowPrivilegeEscalation"`
	ReadOnlyRootFilesystem   bool         `json:"readOnlyRootFilesystem"`
	Capabilities             capabilities `json:"capabilities"`
	AppArmorProfile          profile      `json:"appArmorProfile,omitzero"`
}

type capabilities struct {
	Drop []string `json:"drop"`
	Add  []string `json:"add,omitempty"`
}

type mount struct {
	Name             string `json:"name"`
	MountPath        string `json:"mountPath"`
	ReadOnly         bool   `json:"readOnly"`
	MountPropagation string `json:"mountPropagation,omitempty"`
}

type volume struct {
	Name      string    `json:"name"`
	ConfigMap *files    `json:"configMap,omitempty"`
	Secret    *files    `json:"secret,omitempty"`
	HostPath  *hostPath `json:"hostPath,omitempty"`
	EmptyDir  *struct{} `json:"emptyDir,omitempty"`
}

type files struct {
	Name        string `json:"name,omitempty"`
	SecretName  string `json:"secretName,omitempty"`
	DefaultMode int    `json:"defaultMode,omitempty"`
	Items       []item `json:"items,omitempty"`
	Optional    bool   `json:"optional,omitempty"`
}

type item struct {
	Key  string `json:"key"`
	Path string `json:"path"`
}

type hostPath struct {
	Path string `json:"path"`
	Type string `json:"type"`
}
