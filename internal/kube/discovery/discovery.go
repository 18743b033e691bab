// Package discovery follows the network managers that a namespace's labelled
// ConfigMaps describe.
package discovery

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
)

const (
	resyncInterval = 5 * time.Minute
	retryInterval  = 2 * time.Second
	listTimeout    = time.Minute
)

// Options are a Follower's dependencies.
type Options struct {
	Client *kubeclient.Client
	// Configured are the managers of the configuration file.
	Configured []config.NetworkManager
	// Check refuses a manager that cannot be built.
	Check  func(config.NetworkManager) error
	Logger *zap.Logger
}

// Follower knows the managers. While Kubernetes is away, it keeps the last list.
type Follower struct {
	opts Options
	// good and faults are by the ConfigMap's name. Only Run uses them.
	good   map[string]config.NetworkManager
	faults map[string]string

	mu      sync.Mutex
	current *edition
}

// edition is one state of the list. The first is not known.
type edition struct {
	known     bool
	managers  []config.NetworkManager
	outdated  context.Context
	supersede context.CancelFunc
}

func newEdition(known bool, managers []config.NetworkManager) *edition {
	outdated, supersede := context.WithCancel(context.Background())
	return &edition{known: known, managers: managers, outdated: outdated, supersede: supersede}
}

// New contacts nothing.
func New(opts Options) *Follower { return &Follower{opts: opts, current: newEdition(false, nil)} }

// Run follows the ConfigMaps until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	changed := reconcile.NewSignal()
	watching.Go(func() { f.opts.Client.Notify(ctx, kubeclient.ConfigMaps, changed.Raise) })
	reconcile.Periodic{Name: "reading the network managers' ConfigMaps", Logger: f.opts.Logger, Wake: changed, Work: f.read}.Run(ctx)
}

// With runs work once the managers are known, and returns its result. When
// they change first, it ends work's context and runs it again.
func (f *Follower) With(ctx context.Context, work func(context.Context, []config.NetworkManager) error) error {
	for {
		e := f.edition()
		term, stop := context.WithCancel(ctx)
		detach := context.AfterFunc(e.outdated, stop)
		var err error
		if e.known {
			err = work(term, e.managers)
		} else {
			<-term.Done()
		}
		current := detach()
		stop()
		if current || ctx.Err() != nil {
			return err
		}
	}
}

func (f *Follower) edition() *edition {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current
}

func (f *Follower) read(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	// No one selector matches any of three labels.
	list, err := f.opts.Client.In(kubeclient.ConfigMaps).List(ctx, metav1.ListOptions{})
	if err != nil {
		return retryInterval, err
	}
	f.publish(f.merge(list.Items))
	return resyncInterval, nil
}

func (f *Follower) publish(managers []config.NetworkManager) {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.current
	if last.known && reflect.DeepEqual(last.managers, managers) {
		return
	}
	names := make([]string, len(managers))
	for i, m := range managers {
		names[i] = m.Name
	}
	f.opts.Logger.Info("using these network managers", zap.Strings("managers", names))
	f.current = newEdition(true, managers)
	last.supersede()
}

// merge lays the ConfigMaps over the configured managers. Of two with one
// name the older counts, so a new one cannot displace a manager at work.
func (f *Follower) merge(configMaps []unstructured.Unstructured) []config.NetworkManager {
	slices.SortFunc(configMaps, func(a, b unstructured.Unstructured) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	var managers []config.NetworkManager
	good, faults := map[string]config.NetworkManager{}, map[string]string{}
	for _, configMap := range configMaps {
		source, roles := configMap.GetName(), rolesOf(configMap.GetLabels())
		if len(roles) == 0 {
			continue
		}
		data, _, _ := unstructured.NestedStringMap(configMap.Object, "data") // the server allows only text
		m, err := parse(roles, data, f.opts.Configured)
		if err == nil {
			err = cmp.Or(checkKeys(configMap.GetLabels(), data), f.opts.Check(m))
		}
		usable := err == nil
		if err != nil {
			// A slip in an edit must not stop a gateway's DHCP.
			faults[source] = err.Error()
			m, usable = f.good[source]
		}
		if usable && indexOf(managers, m.Name) >= 0 {
			faults[source] = fmt.Sprintf("an older ConfigMap has the manager %q", m.Name)
		} else if usable {
			managers, good[source] = append(managers, m), m
		}
	}
	f.report(faults)
	f.good, f.faults = good, faults
	for _, m := range f.opts.Configured {
		if indexOf(managers, m.Name) < 0 {
			managers = append(managers, m)
		}
	}
	return managers
}

func (f *Follower) report(faults map[string]string) {
	for source, fault := range faults {
		if f.faults[source] != fault {
			f.opts.Logger.Warn("a network manager's ConfigMap cannot be used as it is", zap.String("configMap", source), zap.String("error", fault))
		}
	}
	for source := range f.faults {
		if faults[source] == "" {
			f.opts.Logger.Info("a network manager's ConfigMap is mended or gone", zap.String("configMap", source))
		}
	}
}
