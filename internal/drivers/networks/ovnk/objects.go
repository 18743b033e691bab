package ovnk

import (
	"context"
	"fmt"
	"maps"
	"path"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

const (
	labelPrefix       = "metalbus.io/"
	installationLabel = labelPrefix + "installation"
	networkLabel      = labelPrefix + "network"
	subnetLabel       = labelPrefix + "subnet"
	groupLabel        = labelPrefix + "group"
)

type (
	fields = map[string]any
	// stamps are the labels that say whose an object is.
	stamps = labels.Set
)

type kind struct {
	name     string
	resource schema.GroupVersionResource
	// audited are the stamps that Audit reports for it.
	audited []string
}

var (
	namespaces = kind{"Namespace", schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, []string{"network", "subnet"}}
	networks   = kind{"ClusterUserDefinedNetwork", schema.GroupVersionResource{Group: "k8s.ovn.org", Version: "v1", Resource: "clusteruserdefinednetworks"}, []string{"subnet"}}
	policies   = kind{"NetworkPolicy", schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies"}, []string{"group"}}
	claims     = schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}
	pods       = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
)

func (k kind) describe(namespace, name string) string {
	return k.name + " " + path.Join(namespace, name)
}

// object is one that is wanted.
type object struct {
	kind            kind
	namespace, name string
	// stamps must be on an object of that name, or it is another's. labels are put back.
	stamps, labels stamps
	// spec is as the API server gives it back, so that one which is unchanged is not written.
	spec fields
}

func (o object) String() string { return o.kind.describe(o.namespace, o.name) }

func (d *Driver) nameFor(id string) string { return d.prefix + "-" + id }

func (d *Driver) own(s stamps) stamps { return labels.Merge(s, stamps{installationLabel: d.prefix}) }

func (d *Driver) at(k kind, namespace string) dynamic.ResourceInterface {
	return d.cluster.Resource(k.resource).Namespace(namespace)
}

// find gives nil for an object that is not there, and ours false for that and for another's.
func (d *Driver) find(ctx context.Context, o object) (found *unstructured.Unstructured, ours bool, err error) {
	found, err = d.at(o.kind, o.namespace).Get(ctx, o.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("read %s: %w", o, err)
	}
	return found, d.own(o.stamps).AsSelector().Matches(stamps(found.GetLabels())), nil
}

func (d *Driver) ensure(ctx context.Context, o object) (*unstructured.Unstructured, error) {
	found, ours, err := d.find(ctx, o)
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return d.create(ctx, o)
	case !ours:
		return nil, fmt.Errorf("%s lacks the labels %s, so it is not Metalbus's and is left as it is", o, d.own(o.stamps))
	case found.GetDeletionTimestamp() != nil:
		return nil, fmt.Errorf("%s is being deleted, and is made again once it is gone", o)
	}
	merged := labels.Merge(found.GetLabels(), o.labels)
	if maps.Equal(merged, found.GetLabels()) && (o.spec == nil || reflect.DeepEqual(found.Object["spec"], o.spec)) {
		return found, nil
	}
	if found.SetLabels(merged); o.spec != nil {
		found.Object["spec"] = o.spec
	}
	if found, err = d.at(o.kind, o.namespace).Update(ctx, found, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict}); err != nil {
		return nil, fmt.Errorf("update %s: %w", o, err)
	}
	return found, nil
}

// create is strict, since a cluster would otherwise drop a field that its version lacks.
func (d *Driver) create(ctx context.Context, o object) (*unstructured.Unstructured, error) {
	made := &unstructured.Unstructured{}
	made.SetGroupVersionKind(o.kind.resource.GroupVersion().WithKind(o.kind.name))
	made.SetName(o.name)
	if made.SetLabels(labels.Merge(o.labels, d.own(o.stamps))); o.spec != nil {
		made.Object["spec"] = o.spec
	}
	made, err := d.at(o.kind, o.namespace).Create(ctx, made, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if apierrors.IsNotFound(err) && o.kind.name == networks.name {
		return nil, fmt.Errorf("create %s: the cluster has no such kind; it needs OVN-Kubernetes with network segmentation", o)
	}
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", o, err)
	}
	return made, nil
}

func (d *Driver) list(ctx context.Context, k kind, having stamps) ([]unstructured.Unstructured, error) {
	all, err := d.at(k, metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: d.own(having).String()})
	if err != nil {
		return nil, fmt.Errorf("list each %s: %w", k.name, err)
	}
	return all.Items, nil
}

// delete spares an object that has taken the name since found was read.
func (d *Driver) delete(ctx context.Context, k kind, found *unstructured.Unstructured) error {
	if found.GetDeletionTimestamp() != nil {
		return nil
	}
	err := d.at(k, found.GetNamespace()).Delete(ctx, found.GetName(), *metav1.NewPreconditionDeleteOptions(string(found.GetUID())))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", k.describe(found.GetNamespace(), found.GetName()), err)
	}
	return nil
}
