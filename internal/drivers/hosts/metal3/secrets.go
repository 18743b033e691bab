package metal3

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	secretsStart = "metalbus-"

	userDataSuffix    = "-user-data"
	metaDataSuffix    = "-meta-data"
	networkDataSuffix = "-network-data"
)

type secret struct {
	name string
	data map[string][]byte
}

// ownersPrefix starts the name of every Secret of one claim, and of no other.
func ownersPrefix(h *bareMetalHost, owner api.Owner) string {
	sum := sha256.Sum256([]byte(h.Name + "/" + owner.UID))
	return fmt.Sprintf("%s%x-", secretsStart, sum[:10])
}

// secretsPrefix differs for each deploy: Metal3 reads Secrets from a cache,
// which could still have an earlier deploy's data under the same name.
func secretsPrefix(h *bareMetalHost, serial int64) string {
	return ownersPrefix(h, *h.stamp()) + strconv.FormatInt(serial, 10)
}

// setConfigDrive names all three Secrets, also empty ones: with no network data
// Metal3 would give the tenant that of the provisioning network.
func (t *draft) setConfigDrive(want backend.Deployment) {
	owner, prefix := t.host.stamp(), secretsPrefix(t.host, want.Serial)
	metadata := want.MetaData(*owner)
	// These too replace Metal3's defaults, which describe the host.
	maps.Copy(metadata, map[string]any{"local-hostname": owner.Name, "local_hostname": owner.Name, "metal3-name": owner.Name, "metal3-namespace": owner.Tenant})
	add := func(suffix, key string, value []byte) *secretRef {
		t.create = append(t.create, secret{name: prefix + suffix, data: map[string][]byte{key: value}})
		return &secretRef{Name: prefix + suffix}
	}
	t.spec.UserData = add(userDataSuffix, "userData", []byte(want.UserData))
	t.spec.MetaData = add(metaDataSuffix, "metaData", encode(metadata))
	t.spec.NetworkData = add(networkDataSuffix, "networkData", want.NetworkData)
}

// dropSecrets deletes all Secrets but those with a prefix in keep.
func (t *draft) dropSecrets(keep ...string) {
	t.drop = slices.DeleteFunc(slices.Clone(t.marks.Secrets), func(prefix string) bool { return slices.Contains(keep, prefix) })
	t.marks.Secrets = keep
}

// dropSecretsOf does not change the host, which may be someone else's by now.
func (t *draft) dropSecretsOf(owner api.Owner) {
	for _, prefix := range t.marks.Secrets {
		if strings.HasPrefix(prefix, ownersPrefix(t.host, owner)) {
			t.drop = append(t.drop, prefix)
		}
	}
}

func (d *Driver) createSecrets(ctx context.Context, h *bareMetalHost, secrets []secret) error {
	for _, s := range secrets {
		data := map[string]any{}
		for key, value := range s.data {
			data[key] = base64.StdEncoding.EncodeToString(value)
		}
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": data}}
		object.SetName(s.name)
		object.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "metalbus"})
		// The Secrets of a host that is deleted go with it.
		object.SetOwnerReferences([]metav1.OwnerReference{
			{APIVersion: hostResource.GroupVersion().String(), Kind: "BareMetalHost", Name: h.Name, UID: h.UID},
		})
		_, err := d.client.Resource(kubeclient.Secrets).Namespace(h.Namespace).Create(ctx, object, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create the Secret %s for host %s: %w", s.name, h.id(), err)
		}
	}
	return nil
}

func (d *Driver) deleteSecrets(ctx context.Context, h *bareMetalHost, prefixes []string) error {
	for _, prefix := range prefixes {
		for _, suffix := range []string{userDataSuffix, metaDataSuffix, networkDataSuffix} {
			err := d.client.Resource(kubeclient.Secrets).Namespace(h.Namespace).Delete(ctx, prefix+suffix, metav1.DeleteOptions{})
			if err != nil && !errors.Is(notFound(err), backend.ErrNotFound) {
				return fmt.Errorf("delete the Secret %s of host %s: %w", prefix+suffix, h.id(), err)
			}
		}
	}
	return nil
}
