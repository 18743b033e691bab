package manifest

import "errors"

// adoptMetadata lets a manifest pass through the tools of Kubernetes. It drops
// what they record, and takes a namespace for the tenant.
func adoptMetadata(meta map[string]any) error {
	for _, recorded := range []string{"creationTimestamp", "resourceVersion", "selfLink", "managedFields"} {
		delete(meta, recorded)
	}
	// This copy of the manifest would put its user data in events.
	if annotations, has := meta["annotations"].(map[string]any); has {
		delete(annotations, "kubectl.kubernetes.io/last-applied-configuration")
	}
	switch namespace := meta["namespace"].(type) {
	case nil:
	case string:
		if tenant, _ := meta["tenant"].(string); tenant == "" && namespace != "" {
			meta["tenant"] = namespace
		} else if namespace != tenant && namespace != "" {
			return errors.New("metadata.namespace: stands for the tenant, and differs from metadata.tenant")
		}
	default:
		return errors.New("metadata.namespace: must be a tenant's name, in quotes if it is a number")
	}
	delete(meta, "namespace")
	return nil
}
