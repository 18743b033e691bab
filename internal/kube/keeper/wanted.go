package keeper

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/internal/kube/workload"
)

// settingsKey is the workloads' key in the installation's ConfigMap.
const settingsKey = "workloads.yaml"

// wanted returns the objects by kind. The ConfigMap owns them, so they go with it.
func (k *Keeper) wanted(ctx context.Context) (map[string][]*unstructured.Unstructured, error) {
	root, err := k.Client.In(kubeclient.ConfigMaps).Get(ctx, k.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the installation's ConfigMap in namespace %s: %w", k.Client.Namespace, err)
	}
	settings, err := readSettings(root)
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", k.Name, err)
	}
	read := sources{client: k.Client, seen: map[workload.Source]*unstructured.Unstructured{{Name: k.Name, Key: workload.ConfigKey}: root}}
	objects, err := workload.Installation{Name: k.Name, Settings: settings, Digest: func(mounted []workload.Source) (string, error) {
		return read.digest(ctx, mounted)
	}}.Objects()
	if err != nil {
		return nil, err
	}
	byKind := map[string][]*unstructured.Unstructured{}
	for _, object := range objects {
		text, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		want := &unstructured.Unstructured{}
		if err := want.UnmarshalJSON(text); err != nil {
			return nil, err
		}
		want.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: k.Name, UID: root.GetUID()}})
		want.SetAnnotations(map[string]string{appliedAnnotation: digestOf(want.Object)})
		byKind[object.Kind] = append(byKind[object.Kind], want)
	}
	return byKind, nil
}

// readSettings checks the configuration too, so that a bad one rolls no pod.
func readSettings(root *unstructured.Unstructured) (workload.Settings, error) {
	data, _, _ := unstructured.NestedStringMap(root.Object, "data") // the server allows only text
	settings, err := workload.Read(strings.NewReader(data[settingsKey]))
	if err != nil {
		return settings, fmt.Errorf("%s: %w", settingsKey, err)
	}
	if err := checkConfig(data[workload.ConfigKey], settings.Port); err != nil {
		return settings, fmt.Errorf("%s: %w", workload.ConfigKey, err)
	}
	return settings, nil
}

func checkConfig(text string, port int) error {
	c := config.Default()
	if err := config.Read(strings.NewReader(text), "", c); err != nil {
		return err
	}
	if c.NATS.Embedded() {
		return errors.New("nats.urls: is required, since pods cannot share an embedded server")
	}
	if _, listening, _ := net.SplitHostPort(c.HTTP.Listen); listening != strconv.Itoa(port) {
		return fmt.Errorf(`http.listen: must be ":%d", where the pods are probed`, port)
	}
	return c.ValidateFile("")
}

// sources reads each mounted Secret once in a pass.
type sources struct {
	client *kubeclient.Client
	seen   map[workload.Source]*unstructured.Unstructured
}

func (s sources) digest(ctx context.Context, mounted []workload.Source) (string, error) {
	var parts []any
	for _, source := range mounted {
		if s.seen[source] == nil {
			secret, err := s.client.In(kubeclient.Secrets).Get(ctx, source.Name, metav1.GetOptions{})
			if err != nil {
				return "", fmt.Errorf("read a Secret that the pods mount: %w", err)
			}
			s.seen[source] = secret
		}
		object := s.seen[source]
		data, _, _ := unstructured.NestedStringMap(object.Object, "data") // the server allows only text
		if source.Key != "" {
			if data[source.Key] == "" {
				return "", fmt.Errorf("%s %s lacks the key %s", object.GetKind(), source.Name, source.Key)
			}
			data = map[string]string{source.Key: data[source.Key]}
		}
		// With the uid, who can read only Deployments cannot test a guessed password.
		parts = append(parts, object.GetUID(), data)
	}
	return digestOf(parts), nil
}

func digestOf(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
