// Package mark copies a pod's high-water mark to a ConfigMap, where it outlives
// the pod and the release.
package mark

import (
	"context"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/internal/kube/workload"
	"github.com/metalbus/metalbus/internal/store/storemark"
)

const (
	interval    = 5 * time.Second
	callTimeout = 10 * time.Second
)

// Copier copies File for the installation Name. Several may run: the worst that
// a late one does is to leave a mark that is a little older.
type Copier struct {
	Client     *kubeclient.Client
	Name, File string
	Logger     *zap.Logger

	copied string
}

// Run copies each change until ctx ends.
func (c *Copier) Run(ctx context.Context) {
	reconcile.Periodic{Name: "copying the mark", Logger: c.Logger, Work: func(ctx context.Context) (time.Duration, error) {
		return interval, c.pass(ctx)
	}}.Run(ctx)
}

// pass copies the mark if it has changed. With no mark yet it leaves the copy as it is.
func (c *Copier) pass(ctx context.Context) error {
	text := string(storemark.Brief(c.File))
	if text == "" || text == c.copied {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	want := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{config.MarkFileName: text}}}
	want.SetName(workload.MarkName(c.Name))
	want.SetLabels(map[string]string{workload.InstanceLabel: c.Name})
	if _, err := c.Client.In(kubeclient.ConfigMaps).Apply(ctx, want.GetName(), want, metav1.ApplyOptions{FieldManager: "metalbus-mark", Force: true}); err != nil {
		return err
	}
	c.copied = text
	return nil
}
