package keeper

import (
	"context"
	"errors"
	"maps"
	"strings"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// writer changes objects of one kind.
type writer struct {
	client dynamic.ResourceInterface
	logger *zap.Logger
}

// ensure takes a nil live for an object that is not there.
func (w writer) ensure(ctx context.Context, want, live *unstructured.Unstructured) error {
	switch {
	case live == nil:
		return w.apply(ctx, want, "created")
	case live.GetDeletionTimestamp() != nil:
		return errors.New("it is being deleted, and is made again once its finalizers are gone")
	case inPlace(want, live):
		return nil
	}
	err := w.apply(ctx, want, "updated")
	if apierrors.IsInvalid(err) && w.validAlone(ctx, want) {
		return w.recreate(ctx, want, live)
	}
	return err
}

func (w writer) apply(ctx context.Context, want *unstructured.Unstructured, done string) error {
	_, err := w.client.Apply(ctx, want.GetName(), want, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	if err == nil {
		w.logger.Info(done, zap.String("name", want.GetName()))
	}
	return err
}

// validAlone tells a change that the object cannot take, such as a new
// selector, from a mistake in the settings, which must not cost the object.
func (w writer) validAlone(ctx context.Context, want *unstructured.Unstructured) bool {
	// The server looks for the name last.
	_, err := w.client.Create(ctx, want, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil || apierrors.IsAlreadyExists(err)
}

func (w writer) recreate(ctx context.Context, want, live *unstructured.Unstructured) error {
	if err := w.remove(ctx, live); err != nil {
		return err
	}
	if err := w.apply(ctx, want, "created"); err != nil {
		return err
	}
	added := additions(want, live)
	if len(added.Object) == 0 {
		return nil
	}
	patch, err := added.MarshalJSON()
	if err != nil {
		return err
	}
	// Under our own manager, the next apply would remove them.
	_, err = w.client.Patch(ctx, want.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager + "-carry-over"})
	return err
}

// additions returns the labels and annotations that others gave live.
func additions(want, live *unstructured.Unstructured) *unstructured.Unstructured {
	added := &unstructured.Unstructured{Object: map[string]any{}}
	for _, place := range []string{"metadata.labels", "metadata.annotations", "spec.template.metadata.labels", "spec.template.metadata.annotations"} {
		// The server allows only text in these places.
		path := strings.Split(place, ".")
		ours, _, _ := unstructured.NestedStringMap(want.Object, path...)
		theirs, _, _ := unstructured.NestedStringMap(live.Object, path...)
		maps.DeleteFunc(theirs, func(key, _ string) bool {
			_, isOurs := ours[key]
			return isOurs || strings.HasPrefix(key, "deployment.kubernetes.io/")
		})
		if len(theirs) > 0 {
			_ = unstructured.SetNestedStringMap(added.Object, theirs, path...)
		}
	}
	return added
}

func (w writer) remove(ctx context.Context, live *unstructured.Unstructured) error {
	err := w.client.Delete(ctx, live.GetName(), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: new(live.GetUID())}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil {
		w.logger.Info("deleted", zap.String("name", live.GetName()))
	}
	return err
}
