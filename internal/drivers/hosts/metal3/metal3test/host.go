package metal3test

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// RefuseImage fails a provisioning before Ironic starts on the host, so that the
	// deprovisioning which follows cleans nothing and leaves the error standing.
	RefuseImage backendtest.Fault = "refuse"
	// ForgetError fails a deploy whose text Ironic loses, so that Metal3 never reports it.
	ForgetError backendtest.Fault = "forget"
	// RawImage fails a deploy that does not state the format.
	RawImage backendtest.Fault = "raw"
	// IgnoreShutdown keeps a system running until its power is cut.
	IgnoreShutdown backendtest.Fault = "deaf"
)

// Disk is one of a host's. Path is its name under /dev/disk/by-path, if it has one.
type Disk struct{ Path, Serial string }

// NameLabel has each host's own name, for selectors.
const NameLabel = "example.com/name"

// Machine is the truth about a host, which its status may lag behind.
type Machine struct {
	On bool
	// Image is the URL of what is on the root disk.
	Image string
	// Drive has the data of the last deploy's Secrets, by key.
	Drive map[string]string
	// Root is the serial of the disk that the last deploy wrote, after SetDisks.
	Root string
	// Boots counts the starts from the root disk, and Cuts the hard power-offs.
	Deploys, Wipes, Boots, Cuts int
}

// Host is a BareMetalHost with its hardware. It is a backendtest.Host.
type Host struct {
	Name string
	// NodeID is its UUID in Ironic.
	NodeID     string
	Interfaces []api.Interface

	cluster *Cluster

	mu      sync.Mutex
	machine Machine
	disks   []Disk
	fault   backendtest.Fault
	health  string
	frozen  func(Status) bool

	// These are the node's, in Ironic.
	node                nodeState
	image               Image
	lastError           string
	cleans, maintenance bool

	// password is the BMC's, for a host that Rack has added.
	password string

	onBoot, onPowerOff, onInspection func()
}

// Enrol adds an available host of the type "small". The first of its interfaces
// is for provisioning. With none given it has eth0 and eth1.
func (c *Cluster) Enrol(name string, interfaces ...api.Interface) *Host {
	c.t.Helper()
	id := uuid.New()
	h := &Host{Name: name, NodeID: id.String(), Interfaces: interfaces, cluster: c}
	for n := 0; n < 2 && interfaces == nil; n++ {
		h.Interfaces = append(h.Interfaces, api.Interface{
			Name: fmt.Sprint("eth", n), MAC: fmt.Sprintf("02:%02x:%02x:%02x:%02x:a%d", id[0], id[1], id[2], id[3], n),
			SwitchName: "leaf1", SwitchPort: fmt.Sprintf("%s-p%d", name, n),
		})
	}
	c.create(c.in(hardwareResource), h.hardwareData())
	c.hosts.Store(name, h)
	c.create(c.in(hostResource), fmt.Sprintf(`{apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, `+
		`metadata: {name: %s, labels: {metalbus.io/host-type: small, %s: %[1]s}}, `+
		`spec: {online: false, automatedCleaningMode: disabled, bootMACAddress: %[3]q}}`, name, NameLabel, h.Interfaces[0].MAC))
	h.Settle()
	return h
}

// ID is the host's id in the driver.
func (h *Host) ID() string { return h.cluster.Namespace + "/" + h.Name }

// Settle runs the controller on the host until it would wait, as when a back-off
// or the time between two looks has passed.
func (h *Host) Settle() {
	t := h.cluster.t
	t.Helper()
	for again, deadline := true, time.Now().Add(patience); again; {
		var err error
		again, err = h.pass(t.Context())
		require.True(t, time.Now().Before(deadline), "the controller does not come to rest: %v", err)
		again = again || err != nil
	}
}

func (h *Host) set(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// Break gives the host a fault, until Mend.
func (h *Host) Break(fault backendtest.Fault) {
	h.set(func() { h.fault = fault })
	h.Settle()
}

// Mend ends the fault.
func (h *Host) Mend() { h.Break("") }

// SetHealth makes the BMC report OK, Warning or Critical.
func (h *Host) SetHealth(value string) {
	h.set(func() { h.health = value })
	h.Settle()
}

// SetDisks has inspection find these disks, in this order.
func (h *Host) SetDisks(disks ...Disk) {
	t := h.cluster.t
	t.Helper()
	h.set(func() { h.disks = disks })
	var rows []string
	for n, d := range disks {
		name := fmt.Sprintf("/dev/sd%c", 'a'+n)
		rows = append(rows, fmt.Sprintf(`{"name": %q, "alternateNames": [%q], "serialNumber": %q}`, cmp.Or(d.Path, name), name, d.Serial))
	}
	found := `{"hardware": {"storage": [` + strings.Join(rows, ", ") + `]}}`
	_, err := h.cluster.in(hardwareResource).Patch(t.Context(), h.Name, types.MergePatchType, []byte(`{"spec": `+found+`}`), metav1.PatchOptions{})
	require.NoError(t, err)
	_, err = h.cluster.in(hostResource).Patch(t.Context(), h.Name, types.MergePatchType, []byte(`{"status": `+found+`}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
}

// Delete deletes the BareMetalHost, which stays until the controller has wiped it.
func (h *Host) Delete() {
	t := h.cluster.t
	t.Helper()
	h.Patch(`{"metadata": {"finalizers": ["baremetalhost.metal3.io"]}}`)
	require.NoError(t, h.cluster.in(hostResource).Delete(t.Context(), h.Name, metav1.DeleteOptions{}))
}

// Freeze keeps the controller from a host whose status satisfies when. Nil ends that.
func (h *Host) Freeze(when func(Status) bool) {
	h.set(func() { h.frozen = when })
	h.Settle()
}

// OnBoot sets what happens when the host starts from its root disk.
func (h *Host) OnBoot(boot func()) { h.set(func() { h.onBoot = boot }) }

// OnPowerOff sets what happens when the host is switched off on request.
func (h *Host) OnPowerOff(off func()) { h.set(func() { h.onPowerOff = off }) }

// Machine returns the hardware's state.
func (h *Host) Machine() (m Machine) {
	h.set(func() { m = h.machine })
	return m
}

// Counts gives the deploys that were started, and the wipes that ended well.
func (h *Host) Counts() (deploys, wipes int) {
	m := h.Machine()
	return m.Deploys, m.Wipes
}

// Patch applies a merge patch, as an operator would.
func (h *Host) Patch(patch string) {
	t := h.cluster.t
	t.Helper()
	_, err := h.cluster.in(hostResource).Patch(t.Context(), h.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(t, err)
}

// SetMaintenance pauses the host.
func (h *Host) SetMaintenance(on bool) {
	h.Patch(fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, pausedKey, map[bool]string{true: `""`, false: "null"}[on]))
}

const rival = `{"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "Metal3Machine", "namespace": "other", "name": "worker", "uid": null}`

// RivalClaim gives the host to someone else, whoever holds it.
func (h *Host) RivalClaim() { h.Patch(`{"spec": {"consumerRef": ` + rival + `}}`) }

// TryClaim claims the host for a rival that keeps to the convention, if it is free.
func (h *Host) TryClaim() (won bool, err error) {
	ctx, client := h.cluster.t.Context(), h.cluster.in(hostResource)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := client.Get(ctx, h.Name, metav1.GetOptions{})
		if err != nil || object.Object["spec"].(map[string]any)["consumerRef"] != nil {
			return err
		}
		patch := fmt.Sprintf(`{"metadata": {"resourceVersion": %q}, "spec": {"consumerRef": %s}}`, object.GetResourceVersion(), rival)
		_, err = client.Patch(ctx, h.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		won = err == nil
		return err
	})
	return won, err
}

// Object reads the BareMetalHost.
func (h *Host) Object() *unstructured.Unstructured {
	t := h.cluster.t
	t.Helper()
	object, err := h.cluster.in(hostResource).Get(t.Context(), h.Name, metav1.GetOptions{})
	require.NoError(t, err)
	return object
}

// Status reads the BareMetalHost's status.
func (h *Host) Status() (s Status) {
	require.NoError(h.cluster.t, convert(h.Object().Object["status"], &s))
	return s
}

// Record is all that a driver could set on the host, and the Secrets made for it.
func (h *Host) Record() map[string]any {
	t, object := h.cluster.t, h.Object()
	record := map[string]any{"spec": object.Object["spec"], "labels": object.GetLabels(), "annotations": object.GetAnnotations()}
	secrets, err := h.cluster.in(secretResource).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, secret := range secrets.Items {
		if owners := secret.GetOwnerReferences(); len(owners) == 0 || owners[0].UID == object.GetUID() {
			record["secret "+secret.GetName()] = secret.Object["data"]
		}
	}
	return record
}
