// Package keeper keeps an installation's workloads in a cluster as its
// ConfigMap describes them.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/internal/kube/workload"
)

const (
	// resyncInterval bounds how late a changed Secret is seen. Watching
	// Secrets would take the right to read them all.
	resyncInterval = 30 * time.Second
	retryInterval  = 5 * time.Second
	passTimeout    = 2 * time.Minute
)

// kinds are in the order in which they are made.
var kinds = []struct {
	name     string
	resource schema.GroupVersionResource
}{
	{"ServiceAccount", schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}},
	{"Role", schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "roles"}},
	{"RoleBinding", schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "rolebindings"}},
	{"Deployment", schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}},
}

// Keeper keeps one installation.
type Keeper struct {
	Client *kubeclient.Client
	// Name is that of the installation and of its ConfigMap.
	Name   string
	Logger *zap.Logger

	settled atomic.Bool
}

// Settled reports whether the last pass found every object in place, and every
// Deployment rolled out. `helm --wait` waits for this, through the readiness probe.
func (k *Keeper) Settled() bool { return k.settled.Load() }

// Run makes a pass whenever something changes, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	changed := reconcile.NewSignal()
	watching.Go(func() { k.Client.Notify(ctx, kubeclient.ConfigMaps, changed.Raise) })
	for _, kind := range kinds {
		watching.Go(func() { k.Client.Notify(ctx, kind.resource, changed.Raise) })
	}
	reconcile.Periodic{Name: "keeping the workloads", Logger: k.Logger, Wake: changed, Work: func(ctx context.Context) (time.Duration, error) {
		err := k.Pass(ctx)
		// This bounds the cost of a rollout's many status changes, and of a
		// fight with another writer.
		reconcile.Sleep(ctx, time.Second)
		if err != nil {
			return retryInterval, err
		}
		return resyncInterval, nil
	}}.Run(ctx)
}

// Pass compares once, and writes what differs. It writes nothing unless the
// whole description can be read.
func (k *Keeper) Pass(ctx context.Context) (err error) {
	settled := true
	defer func() { k.settled.Store(settled && err == nil) }()
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	wanted, err := k.wanted(ctx)
	if err != nil {
		return err
	}
	var faults []error
	for _, kind := range kinds {
		w := writer{client: k.Client.In(kind.resource), logger: k.Logger.With(zap.String("kind", kind.name))}
		done, err := k.keep(ctx, w, wanted[kind.name])
		settled = settled && done
		if err != nil {
			faults = append(faults, fmt.Errorf("%s in namespace %s: %w", kind.resource.Resource, k.Client.Namespace, err))
		}
	}
	return errors.Join(faults...)
}

// keep lists without a selector, since labels can drift too. It is done if each
// wanted object was already in effect.
func (k *Keeper) keep(ctx context.Context, w writer, wanted []*unstructured.Unstructured) (done bool, _ error) {
	list, err := w.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	live := map[string]*unstructured.Unstructured{}
	for i := range list.Items {
		live[list.Items[i].GetName()] = &list.Items[i]
	}
	var faults []error
	done = true
	for _, want := range wanted {
		found := live[want.GetName()]
		done = done && found != nil && inPlace(want, found) && rolledOut(found)
		if err := w.ensure(ctx, want, found); err != nil {
			faults = append(faults, fmt.Errorf("write %s: %w", want.GetName(), err))
		}
		delete(live, want.GetName())
	}
	for name, extra := range live {
		// Someone's copy of one of ours has its labels, but not its manager.
		if extra.GetLabels()[workload.InstanceLabel] != k.Name || ownedFields(extra) == nil || extra.GetDeletionTimestamp() != nil {
			continue
		}
		if err := w.remove(ctx, extra); err != nil {
			faults = append(faults, fmt.Errorf("delete %s: %w", name, err))
		}
	}
	return done, errors.Join(faults...)
}

// rolledOut is what `kubectl rollout status` waits for. Other kinds take effect at once.
func rolledOut(live *unstructured.Unstructured) bool {
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(live.Object, path...) // a zero is left out
		return n
	}
	want := number("spec", "replicas")
	return live.GetKind() != "Deployment" || number("status", "observedGeneration") >= live.GetGeneration() &&
		number("status", "replicas") == want && number("status", "updatedReplicas") == want && number("status", "availableReplicas") == want
}
