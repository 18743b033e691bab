package metal3test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	inspectKey = "inspect.metal3.io"
	finalizer  = "baremetalhost.metal3.io"

	// FailInspection fails each inspection.
	FailInspection backendtest.Fault = "inspection"
)

// Rack adds a server that has no BareMetalHost. One of its name will drive it, if it has this password.
func (c *Cluster) Rack(name, password string, interfaces ...api.Interface) *Host {
	h := &Host{Name: name, NodeID: uuid.NewString(), Interfaces: interfaces, cluster: c, password: password}
	c.hosts.Store(name, h)
	return h
}

// Exists reports whether the host has a BareMetalHost.
func (h *Host) Exists() bool {
	_, err := h.cluster.in(hostResource).Get(h.cluster.t.Context(), h.Name, metav1.GetOptions{})
	return !apierrors.IsNotFound(err)
}

// OnInspection sets what happens when the host boots to be inspected.
func (h *Host) OnInspection(boot func()) { h.set(func() { h.onInspection = boot }) }

// register logs in to the BMC.
func (h *Host) register(ctx context.Context, o *object) (next, error) {
	s := &o.Status
	if len(o.Finalizers) == 0 && o.DeletionTimestamp == nil {
		o.Finalizers = []string{finalizer}
		return again, nil
	}
	if o.DeletionTimestamp != nil {
		o.Finalizers = nil
		return again, nil
	}
	secret, err := h.cluster.in(secretResource).Get(ctx, o.Spec.BMC.Credentials, metav1.GetOptions{})
	if err != nil {
		return wait, err
	}
	s.Provisioning.State, s.Provisioning.ID, s.Tried.Credentials.Name = "registering", h.NodeID, secret.GetName()
	if password, _, _ := unstructured.NestedString(secret.Object, "data", "password"); password != base64.StdEncoding.EncodeToString([]byte(h.password)) {
		s.fail("registration error", "Failed to get power state for node "+h.NodeID+". Error: IPMI call failed: power status.")
		return wait, nil
	}
	s.clearError()
	if s.Provisioning.State, s.ErrorCount = "inspecting", 0; o.Annotations[inspectKey] == "disabled" {
		s.Provisioning.State = "preparing"
	}
	s.begin("register")
	return again, nil
}

// inspect takes the request away as it starts, and replaces the HardwareData as it ends.
func (h *Host) inspect(ctx context.Context, o *object) (next, error) {
	s := &o.Status
	switch asked, isAsked := o.Annotations[inspectKey]; {
	case asked == "disabled":
	case isAsked:
		delete(o.Annotations, inspectKey)
		return again, nil
	case h.fault == FailInspection:
		h.machine.On = true
		s.fail("inspection error", "timeout reached while inspecting the node")
		return wait, nil
	default:
		if err := h.report(ctx); err != nil {
			return wait, err
		}
		if h.machine.On = false; h.onInspection != nil {
			h.onInspection()
		}
	}
	s.clearError()
	s.Provisioning.State, s.ErrorCount = "preparing", 0
	return again, nil
}

func (h *Host) report(ctx context.Context) error {
	found := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(h.hardwareData()), found); err != nil {
		return err
	}
	client := h.cluster.in(hardwareResource)
	if err := client.Delete(ctx, h.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	_, err := client.Create(ctx, found, metav1.CreateOptions{})
	return err
}

func (h *Host) hardwareData() string {
	var nics []string
	for _, i := range h.Interfaces {
		// Inspection lists a dual-stack NIC twice.
		for _, ip := range []string{"172.22.0.9", "fd00::9"} {
			nics = append(nics, fmt.Sprintf(`{name: %q, mac: %q, ip: %q, pxe: true, lldp: {switchSystemName: %q, portID: %q}}`,
				i.Name, strings.ToUpper(i.MAC), ip, i.SwitchName, i.SwitchPort))
		}
	}
	return fmt.Sprintf(`{apiVersion: metal3.io/v1alpha1, kind: HardwareData, metadata: {name: %s}, `+
		`spec: {hardware: {cpu: {arch: x86_64, count: 8}, ramMebibytes: 4096, firmware: {bios: {version: "1.0"}}, nics: [%s]}}}`, h.Name, strings.Join(nics, ", "))
}
