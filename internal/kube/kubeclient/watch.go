package kubeclient

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
)

// ConfigMaps and Secrets are resources of the core group.
var (
	ConfigMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	Secrets    = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
)

// In returns the client of a resource in the client's namespace.
func (c *Client) In(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return c.Resource(resource).Namespace(c.Namespace)
}

// Notify calls wake whenever an object of the resource may have changed, until
// ctx ends. It reports no fault: the reads that it sets off meet the same one.
func (c *Client) Notify(ctx context.Context, resource schema.GroupVersionResource, wake func()) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		changes, err := c.In(resource).Watch(ctx, metav1.ListOptions{})
		// What was deleted between two watches is in neither.
		wake()
		if err != nil {
			return
		}
		defer changes.Stop()
		for range changes.ResultChan() {
			wake()
		}
	}, 2*time.Second)
}
