package metal3

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/kube/kubeclient"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// enrolledKey has the uid of the Host that a BareMetalHost was made for.
	enrolledKey       = "metalbus.io/enrolled"
	registrationError = "registration error"
)

type bmcSpec struct {
	Address     string `json:"address"`
	Credentials string `json:"credentialsName"`
	Insecure    bool   `json:"disableCertificateVerification"`
}

func refuse(format string, args ...any) error {
	return &backend.Refusal{Reason: backend.ReasonRefused, Message: fmt.Sprintf(format, args...)}
}

// Servers implements backend.Enroller. It asks the API server, since a cache may lack the newest.
func (d *Driver) Servers(ctx context.Context) (all []backend.Server, err error) {
	defer backend.Measure(ctx, "servers")(&err)
	data, err := d.hardware.all(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := d.client.Resource(hostResource).Namespace(d.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the BareMetalHosts: %w", err)
	}
	for i := range list.Items {
		h, err := d.hosts.decode(&list.Items[i])
		if err != nil {
			return nil, err
		}
		s := backend.Server{ID: h.id(), Name: h.Name, EnrolledFor: h.Annotations[enrolledKey], Ports: hardwareOf(h, data[h.id()]).interfaces(h.Spec.BootMAC)}
		if h.Spec.BootMAC != "" {
			s.Ports = resource.WithStatedPorts(s.Ports, []api.HostPort{{MAC: strings.ToLower(h.Spec.BootMAC), Provisioning: true}})
		}
		address := h.Spec.BMC.Address
		if !strings.Contains(address, "://") {
			address = "ipmi://" + address
		}
		if u, err := url.Parse(address); err == nil && u.Hostname() != "" {
			s.BMCs = append(s.BMCs, resource.BMCAddress{Host: u.Hostname(), Port: u.Port(), System: u.Path})
		}
		all = append(all, s)
	}
	return all, nil
}

// loginName is new for each login: the driver may make and delete Secrets, and neither read nor change one.
func loginName(r backend.Registration) string {
	return fmt.Sprintf("%sbmc-%s-%s", secretsStart, r.Host.UID, r.Revision)
}

func bmcOf(r backend.Registration) bmcSpec {
	return bmcSpec{Address: r.BMC.String(), Credentials: loginName(r), Insecure: r.BMC.Insecure}
}

func bootMAC(r backend.Registration) string {
	if at := slices.IndexFunc(r.Ports, func(p api.HostPort) bool { return p.Provisioning }); at >= 0 {
		return r.Ports[at].MAC
	}
	return ""
}

// Register implements backend.Enroller.
func (d *Driver) Register(ctx context.Context, r backend.Registration) (id string, err error) {
	defer backend.Measure(ctx, "register")(&err)
	switch {
	case r.Running:
		return "", refuse("Metal3 can never wipe a host that it has not provisioned, so no server is enrolled there to be adopted")
	case bootMAC(r) == "":
		return "", refuse("Metal3 needs the MAC address that the host boots from: state spec.ports")
	}
	id = d.home + "/" + r.Host.Name
	h, err := d.read(ctx, id)
	if errors.Is(err, backend.ErrNotFound) {
		h, err = d.create(ctx, r)
	}
	switch {
	case err != nil:
		return "", err
	case h.Annotations[enrolledKey] != r.Host.UID:
		return "", &backend.Refusal{Reason: backend.ReasonDuplicate, Message: "another server has the BareMetalHost " + id}
	}
	return id, d.setLogin(ctx, h, r)
}

// create leaves inspection and cleaning off, since the ports are not yet known to be on the provisioning network.
func (d *Driver) create(ctx context.Context, r backend.Registration) (*bareMetalHost, error) {
	wanted := labels.Set{}
	requirements, _ := d.filter.Requirements()
	for _, must := range requirements {
		if slices.Contains([]selection.Operator{selection.Equals, selection.DoubleEquals, selection.In, selection.Exists}, must.Operator()) {
			wanted[must.Key()] = append(must.ValuesUnsorted(), "true")[0]
		}
	}
	if wanted[d.typeLabel] = r.Type; !d.filter.Matches(wanted) {
		return nil, refuse("backend.settings.hosts would not select a BareMetalHost of the type %s: change the one or the other", r.Type)
	}
	object := &unstructured.Unstructured{}
	err := object.UnmarshalJSON(encode(map[string]any{
		"apiVersion": hostResource.GroupVersion().String(), "kind": "BareMetalHost",
		"metadata": metav1.ObjectMeta{Name: r.Host.Name, Labels: wanted, Annotations: map[string]string{enrolledKey: r.Host.UID, inspectKey: noInspection}},
		"spec":     map[string]any{"online": false, "automatedCleaningMode": cleanNothing, "bootMACAddress": bootMAC(r), "bmc": bmcOf(r)},
	}))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if object, err = d.client.Resource(hostResource).Namespace(d.home).Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return nil, asRefusal("create the BareMetalHost", err)
	}
	return d.hosts.learn(object)
}

func asRefusal(doing string, err error) error {
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		return refuse("cannot %s: %v", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// Amend implements backend.Enroller. Someone else's BareMetalHost keeps its own Secret.
func (d *Driver) Amend(ctx context.Context, id string, r backend.Registration) (err error) {
	defer backend.Measure(ctx, "amend")(&err)
	h, err := d.read(ctx, id)
	if err != nil || h.Annotations[enrolledKey] != r.Host.UID {
		return err
	}
	return d.setLogin(ctx, h, r)
}

func (d *Driver) setLogin(ctx context.Context, h *bareMetalHost, r backend.Registration) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	login := secret{name: loginName(r), data: map[string][]byte{"username": []byte(r.BMC.Username), "password": []byte(r.BMC.Password)}}
	was, wanted := h.Spec.BMC, bmcOf(r)
	if r.BMC.System == "" && strings.HasPrefix(was.Address, wanted.Address+"/") {
		wanted.Address = was.Address // the BMC told its system's path then, and does not answer now
	}
	if err := d.createSecrets(ctx, h, []secret{login}); err != nil || was == wanted && strings.EqualFold(h.Spec.BootMAC, bootMAC(r)) {
		return err
	}
	patch := encode(map[string]any{"metadata": map[string]any{"uid": h.UID}, "spec": map[string]any{"bmc": wanted, "bootMACAddress": bootMAC(r)}})
	if _, err := d.client.Resource(hostResource).Namespace(h.Namespace).Patch(ctx, h.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return asRefusal("change the BareMetalHost", err)
	}
	if was.Credentials != login.name && strings.HasPrefix(was.Credentials, secretsStart) {
		// One that stays goes with its host.
		_ = d.client.Resource(kubeclient.Secrets).Namespace(h.Namespace).Delete(ctx, was.Credentials, metav1.DeleteOptions{})
	}
	return nil
}

// Verify implements backend.Enroller. Metal3 tries again by itself.
func (d *Driver) Verify(ctx context.Context, id string) (_ bool, err error) {
	defer backend.Measure(ctx, "verify")(&err)
	h, err := d.read(ctx, id)
	switch {
	case err != nil:
		return false, err
	// The error may be about an earlier login, or about a Secret that was not there yet.
	case h.Status.ErrorType == registrationError && h.Status.Tried.Credentials.Name == h.Spec.BMC.Credentials:
		return false, ironic.ExplainLogin(h.Status.ErrorMessage)
	}
	return h.available() && h.Status.ErrorType == "", nil
}

// Remove implements backend.Enroller.
func (d *Driver) Remove(ctx context.Context, id string) (_ bool, err error) {
	defer backend.Measure(ctx, "remove")(&err)
	h, err := d.read(ctx, id)
	switch {
	case errors.Is(err, backend.ErrNotFound):
		return true, nil
	case err != nil, h.DeletionTimestamp != nil:
		return false, err
	case h.stamp() != nil || h.othersMark() != "":
		return false, fmt.Errorf("host %s: %w", id, backend.ErrNotOurs)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// Metal3 wipes a provisioned host that is deleted, so it must still be as it was read.
	unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &h.UID, ResourceVersion: &h.ResourceVersion}}
	if err := d.client.Resource(hostResource).Namespace(h.Namespace).Delete(ctx, h.Name, unchanged); err != nil && !apierrors.IsConflict(err) {
		return false, fmt.Errorf("delete host %s: %w", id, err)
	}
	return false, nil
}
