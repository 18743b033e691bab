package metal3

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clusterAPILabels book a host for a cluster. With the first, the host looks free
// between two machines, and its disks hold what the second one needs.
var clusterAPILabels = []string{"infrastructure.cluster.x-k8s.io/node-reuse", "cluster.x-k8s.io/cluster-name"}

// othersMark names what says that the host is someone else's, if anything does.
// Only another consumer overrides our own.
func (h *bareMetalHost) othersMark() string {
	switch {
	case h.stamp() != nil:
		return ""
	case h.Spec.Consumer != nil:
		return "its consumerRef"
	case h.inUse():
		return "its image, customDeploy or externallyProvisioned"
	}
	for _, label := range clusterAPILabels {
		if metav1.HasLabel(h.ObjectMeta, label) {
			return "the label " + label
		}
	}
	for _, owner := range h.OwnerReferences {
		if strings.Contains(owner.APIVersion, "cluster.x-k8s.io/") {
			return "its owner, a " + owner.Kind
		}
	}
	// Ours stay behind when a claim is ended by hand.
	for _, ref := range []*secretRef{h.Spec.UserData, h.Spec.MetaData, h.Spec.NetworkData} {
		if ref != nil && ref.Name != "" && !strings.HasPrefix(ref.Name, secretsStart) {
			return "its userData, metaData or networkData"
		}
	}
	return ""
}

// altered says what someone else did to a host that holds our finished deploy.
func (h *bareMetalHost) altered() string {
	m := h.marks()
	switch {
	case m.Deploy == nil || !m.Deploy.Done || m.Wipe != nil:
		return ""
	case h.DeletionTimestamp != nil && !h.detached():
		return "its BareMetalHost is being deleted, so Metal3 wipes it"
	case h.Spec.Image == nil || h.state() == stateDeprovisioning || h.available():
		return "it was deprovisioned"
	case m.Written != nil && h.Spec.Image.URL != m.Written.URL:
		return "it was given another image"
	case m.Deploy.Began.IsZero() || h.provisioningBegan().IsZero():
		return ""
	case !h.provisioningBegan().Equal(m.Deploy.Began):
		return "it was provisioned again"
	}
	return ""
}
