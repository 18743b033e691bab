package workload

import (
	"maps"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

const (
	gatewayLabel = "metalbus.io/gateway"
	namespaceDir = "/run/netns"
	sysctlDir    = "/host/proc/sys"
)

// grant turns a service's Deployment into the gateway's.
func (g Gateway) grant(spec *deploymentSpec) {
	spec.Replicas, spec.Strategy = min(spec.Replicas, 1), strategy{Type: "Recreate"}

	p := &spec.Template.Spec
	p.HostNetwork, p.DNSPolicy = true, "ClusterFirstWithHostNet"
	// Kubernetes gives added capabilities to no other user.
	p.SecurityContext.RunAsNonRoot, p.SecurityContext.RunAsUser = false, 0
	// The hosts are cabled to one machine, whatever else selects nodes.
	selector := map[string]string{gatewayLabel: "true"}
	maps.Copy(selector, p.NodeSelector)
	p.NodeSelector = selector

	c := &p.Containers[0]
	c.SecurityContext.Capabilities.Add = []string{"NET_ADMIN", "NET_BIND_SERVICE", "NET_RAW", "SYS_ADMIN"}
	// SYS_ADMIN implies the first. The default profile forbids the mount that pins a namespace.
	c.SecurityContext.AllowPrivilegeEscalation, c.SecurityContext.AppArmorProfile = true, profile{"Unconfined"}
	if g.KeepNetworks {
		c.SecurityContext.Privileged = true
		p.attach(volume{Name: "netns", HostPath: &hostPath{namespaceDir, "DirectoryOrCreate"}}, mount{MountPath: namespaceDir, MountPropagation: "Bidirectional"})
		return
	}
	p.attach(volume{Name: "netns", EmptyDir: &struct{}{}}, mount{MountPath: namespaceDir})
	// A container's own /proc/sys is read-only unless it is privileged.
	p.attach(volume{Name: "sysctl", HostPath: &hostPath{"/proc/sys", "Directory"}}, mount{MountPath: sysctlDir})
	c.Env = append(c.Env, envVar{Name: netns.SysctlDirVariable, Value: sysctlDir})
	// The networks go with the pod, so it must take their guard off the node.
	c.Env = append(c.Env, envVar{Name: fabric.EndWithProcessVariable, Value: "1"})
}
