package discovery

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/metalbus/metalbus/internal/config"
)

type texts = map[string]string

var ours = texts{roleLabel: "fabric"}

func configMap(name string, born int64, labels, data texts) unstructured.Unstructured {
	var c unstructured.Unstructured
	c.SetName(name)
	c.SetLabels(labels)
	c.SetCreationTimestamp(metav1.NewTime(time.Unix(born, 0)))
	_ = unstructured.SetNestedStringMap(c.Object, data, "data")
	return c
}

func follower(configured ...config.NetworkManager) (*Follower, *observer.ObservedLogs) {
	core, logs := observer.New(zap.WarnLevel)
	return New(Options{Configured: configured, Logger: zap.New(core), Check: func(m config.NetworkManager) error {
		if m.Driver.Driver == "unknown" {
			return errors.New("no such driver")
		}
		return nil
	}}), logs
}

func TestOurLabelAndOSACsTwoNameManagers(t *testing.T) {
	settings := config.Driver{Driver: "flat", Settings: json.RawMessage(`{"leaseFile":"/leases"}`)}
	f, logs := follower(config.NetworkManager{Name: "site", Driver: settings}, config.NetworkManager{Name: "file"})
	assert.Equal(t, []config.NetworkManager{
		{Name: "own", Role: "fabric", Description: "Ours", Driver: settings},
		{Name: "site", Role: "fabric", Capabilities: []string{"ipv4"}, Driver: settings},
		{Name: "cudn", Role: "k8s", Capabilities: []string{"dualStack"}},
		{Name: "file"},
	}, f.merge([]unstructured.Unstructured{
		configMap("a", 1, ours, texts{"name": "own\n", "description": "Ours", "driver": "flat", "settings": "leaseFile: /leases\r\n"}),
		configMap("b", 1, texts{"osac.openshift.io/network-fabric-manager": "true"}, texts{"name": "site", "capabilities": "ipv4, dpuSupport", "of-osac": "x"}),
		configMap("c", 1, texts{"osac.openshift.io/network-k8s-manager": "true"}, texts{"name": "cudn", "capabilities": "dualStack"}),
		configMap("d", 1, texts{"osac.openshift.io/network-k8s-manager": "false"}, texts{"name": "off"}),
		configMap("e", 1, nil, texts{"name": "unlabelled"}),
	}))
	assert.Zero(t, logs.Len())
}

func TestABadConfigMapIsLoggedOnceAndDisplacesNothing(t *testing.T) {
	f, logs := follower()
	want := f.merge([]unstructured.Unstructured{configMap("z", 1, ours, texts{"name": "site", "driver": "flat"})})
	require.Len(t, want, 1)
	for range 2 {
		assert.Equal(t, want, f.merge([]unstructured.Unstructured{
			configMap("newer", 2, ours, texts{"name": "site", "driver": "linux"}),
			configMap("z", 1, ours, texts{"name": "site", "driver": "unknown"}),
			configMap("misspelt", 1, ours, texts{"name": "w", "setting": "leaseFile: /leases"}),
			configMap("nameless", 1, ours, nil),
			configMap("garbled", 1, ours, texts{"name": "x", "settings": "{"}),
			configMap("both", 1, texts{roleLabel: "k8s", "osac.openshift.io/network-fabric-manager": "true"}, texts{"name": "y"}),
		}))
	}
	assert.Equal(t, 6, logs.Len())
	assert.Empty(t, f.merge(nil))
}

func TestWorkStartsWithTheFirstListAndAgainWithEachOther(t *testing.T) {
	f, _ := follower()
	started, ended, failure := make(chan int), make(chan error), errors.New("failed")
	go func() {
		ended <- f.With(t.Context(), func(ctx context.Context, managers []config.NetworkManager) error {
			if started <- len(managers); len(managers) == 2 {
				return failure
			}
			<-ctx.Done()
			return ctx.Err()
		})
	}()
	f.publish(make([]config.NetworkManager, 1))
	assert.Equal(t, 1, <-started)
	first := f.edition()
	f.publish(make([]config.NetworkManager, 1))
	assert.Same(t, first, f.edition())
	f.publish(make([]config.NetworkManager, 2))
	assert.Equal(t, 2, <-started)
	assert.Equal(t, failure, <-ended)
}
