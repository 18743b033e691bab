package metal3

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

type object[T any] interface {
	*T
	metav1.Object
}

// mirror lists one resource from an informer. It never shows an object as older
// than this process has seen it: a released host that still had its stamp would
// be taken for an orphan.
type mirror[T any, P object[T]] struct {
	client    dynamic.NamespaceableResourceInterface
	resource  string
	namespace string

	mu   sync.Mutex
	feed *feed
	// ahead has what was read or written directly, until the informer catches up.
	ahead map[string]P
}

// feed is one run of the informer. It ends with the context of the call that
// began it, which for a service is the service's own, or at the first error: a
// cache that no longer follows the cluster must not pass for it.
type feed struct {
	informer cache.SharedIndexInformer
	ended    <-chan struct{}
	cause    func() error
}

func newMirror[T any, P object[T]](client dynamic.Interface, resource schema.GroupVersionResource, namespace string) *mirror[T, P] {
	return &mirror[T, P]{client: client.Resource(resource), resource: resource.Resource, namespace: namespace, ahead: map[string]P{}}
}

// all returns every object, by namespace/name. They must not be changed.
func (m *mirror[T, P]) all(ctx context.Context) (map[string]P, error) {
	f := m.follow(ctx)
	select {
	case <-f.informer.HasSyncedChecker().Done():
	case <-f.ended:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := f.cause(); err != nil {
		return nil, fmt.Errorf("list and watch %s: %w", m.resource, err)
	}
	all := map[string]P{}
	for _, item := range f.informer.GetStore().List() {
		o := item.(P)
		key := cache.MetaObjectToName(o).String()
		if seen := m.ahead[key]; seen != nil && newer(seen, o) {
			o = seen
		} else {
			delete(m.ahead, key)
		}
		all[key] = o
	}
	return all, nil
}

func newer(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}

func (m *mirror[T, P]) follow(ctx context.Context) *feed {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.feed != nil && m.feed.cause() == nil {
		return m.feed
	}
	ctx, end := context.WithCancelCause(ctx)
	client := m.client.Namespace(m.namespace)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			// With a version, the server may answer from before a predecessor's last write.
			options.ResourceVersion = ""
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := client.Watch(ctx, options)
			if err != nil {
				end(err) // the informer would retry a refused connection in silence
			}
			return w, err
		},
	}
	informer := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(source, listFirst{}), &unstructured.Unstructured{}, 0, nil)
	// Both calls fail only on an informer that has started.
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { end(err) })
	_ = informer.SetTransform(func(item any) (any, error) {
		raw, isRaw := item.(*unstructured.Unstructured)
		if !isRaw {
			return item, nil
		}
		o, err := m.decode(raw)
		if err != nil {
			end(err)
		}
		return o, err
	})
	go informer.RunWithContext(ctx)
	m.feed = &feed{informer: informer, ended: ctx.Done(), cause: func() error { return context.Cause(ctx) }}
	return m.feed
}

// listFirst turns off streamed lists, whose refusal by an older server would
// look like a broken watch.
type listFirst struct{}

func (listFirst) IsWatchListSemanticsUnSupported() bool { return true }

// fetch asks the API server.
func (m *mirror[T, P]) fetch(ctx context.Context, namespace, name string) (P, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	raw, err := m.client.Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read %s %s/%s: %w", m.resource, namespace, name, notFound(err))
	}
	return m.learn(raw)
}

// learn takes in an answer of the API server's.
func (m *mirror[T, P]) learn(raw *unstructured.Unstructured) (P, error) {
	o, err := m.decode(raw)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if key := cache.MetaObjectToName(o).String(); m.ahead[key] == nil || newer(o, m.ahead[key]) {
		m.ahead[key] = o
	}
	return o, nil
}

func (m *mirror[T, P]) decode(raw *unstructured.Unstructured) (P, error) {
	raw.SetManagedFields(nil)
	o := P(new(T))
	if err := json.Unmarshal(encode(raw.Object), o); err != nil {
		return nil, fmt.Errorf("decode %s %s/%s: %w", m.resource, raw.GetNamespace(), raw.GetName(), err)
	}
	return o, nil
}
