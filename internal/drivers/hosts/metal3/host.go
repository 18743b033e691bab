package metal3

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	stateProvisioning   = "provisioning"
	stateProvisioned    = "provisioned"
	stateDeprovisioning = "deprovisioning"

	// provisioningError is also the type of an error in deprovisioning.
	provisioningError = "provisioning error"
	powerError        = "power management error"

	cleanMetadata = "metadata"
	cleanNothing  = "disabled"

	rebootPrefix = "reboot.metal3.io/"
)

// bareMetalHost is as much of the object as the driver reads.
type bareMetalHost struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		controls
		BMC                   bmcSpec `json:"bmc"`
		BootMAC               string  `json:"bootMACAddress"`
		InspectionMode        string  `json:"inspectionMode"`
		DisablePowerOff       bool    `json:"disablePowerOff"`
		ExternallyProvisioned bool    `json:"externallyProvisioned"`
		RAID                  raid    `json:"raid"`
	} `json:"spec"`
	Status struct {
		OperationalStatus string `json:"operationalStatus"`
		ErrorType         string `json:"errorType"`
		ErrorMessage      string `json:"errorMessage"`
		// ErrorCount outlasts the error, until the state's work succeeds.
		ErrorCount         int    `json:"errorCount"`
		FailCount          int    `json:"provisioningFailCount"`
		LastAttemptedImage *image `json:"lastAttemptedImage"`
		PoweredOn          bool   `json:"poweredOn"`
		Provisioning       struct {
			State string `json:"state"`
			// NodeID is the node's UUID in Ironic.
			NodeID string `json:"ID"`
			Image  image  `json:"image"`
			RAID   raid   `json:"raid"`
			// RootHints are those in force: the spec's, or else Metal3's default.
			RootHints *rootHints `json:"rootDeviceHints"`
		} `json:"provisioning"`
		// Tried names the Secret with which Metal3 last logged in to the BMC.
		Tried struct {
			Credentials secretRef `json:"credentials"`
		} `json:"triedCredentials"`
		// History has the last time that Metal3 did each kind of work on the host.
		History map[string]struct {
			Start time.Time `json:"start"`
			End   time.Time `json:"end"`
		} `json:"operationHistory"`
		Hardware   *hardware          `json:"hardware"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// controls are the fields of the spec that the driver writes. In a merge patch
// each nil removes its field.
type controls struct {
	Consumer     *consumer       `json:"consumerRef"`
	Online       bool            `json:"online"`
	Image        *image          `json:"image"`
	CustomDeploy json.RawMessage `json:"customDeploy"`
	UserData     *secretRef      `json:"userData"`
	MetaData     *secretRef      `json:"metaData"`
	NetworkData  *secretRef      `json:"networkData"`
	Cleaning     *string         `json:"automatedCleaningMode"`
	RootHints    *rootHints      `json:"rootDeviceHints"`
}

type consumer struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

type secretRef struct {
	Name string `json:"name"`
}

func consumerFor(owner api.Owner) *consumer {
	return &consumer{APIVersion: "metalbus.io/v1", Kind: "Instance", Namespace: owner.Tenant, Name: owner.Name, UID: owner.UID}
}

func (h *bareMetalHost) id() string    { return h.Namespace + "/" + h.Name }
func (h *bareMetalHost) state() string { return h.Status.Provisioning.State }

// available includes the state's old name.
func (h *bareMetalHost) available() bool { return h.state() == "available" || h.state() == "ready" }

// stamp is the host's consumer, if that is one of Metalbus's.
func (h *bareMetalHost) stamp() *api.Owner {
	c := h.Spec.Consumer
	if c == nil || c.Kind != "Instance" || !strings.HasPrefix(c.APIVersion, "metalbus.io/") {
		return nil
	}
	return &api.Owner{Tenant: c.Namespace, Name: c.Name, UID: c.UID}
}

func (h *bareMetalHost) ownedBy(owner api.Owner) bool {
	stamp := h.stamp()
	return stamp != nil && *stamp == owner
}

func (h *bareMetalHost) inUse() bool {
	return h.Spec.Image != nil && h.Spec.Image.URL != "" || h.Spec.CustomDeploy != nil || h.Spec.ExternallyProvisioned
}

// atRest is true where Metal3 has nothing to do but keep the power as asked.
// Only then does it refresh status.poweredOn.
func (h *bareMetalHost) atRest() bool {
	return h.available() && !h.inUse() || h.provisioned()
}

func (h *bareMetalHost) provisioned() bool {
	return h.state() == stateProvisioned && h.Spec.Image != nil && h.Spec.Image.URL == h.Status.Provisioning.Image.URL
}

func (h *bareMetalHost) provisioningBegan() time.Time { return h.Status.History["provision"].Start }

func (h *bareMetalHost) detached() bool {
	return h.annotated("baremetalhost.metal3.io/detached") || h.Status.OperationalStatus == "detached"
}

func (h *bareMetalHost) annotated(key string) bool { return metav1.HasAnnotation(h.ObjectMeta, key) }

// handsOff says why Metal3 is not acting on the spec, if it is not.
func (h *bareMetalHost) handsOff() string {
	switch {
	case h.annotated("baremetalhost.metal3.io/paused"):
		return "paused"
	case h.detached():
		return "detached"
	case h.DeletionTimestamp != nil:
		return "being deleted"
	}
	return ""
}

func (h *bareMetalHost) bmcLost() bool {
	c := meta.FindStatusCondition(h.Status.Conditions, "Manageable")
	return c != nil && c.Status == metav1.ConditionFalse && c.Reason == "PowerFailure"
}

// maintenance returns the error for a host that no action may change, or nil.
func (h *bareMetalHost) maintenance() error {
	switch {
	case h.handsOff() != "":
		return fmt.Errorf("host %s is %s: %w", h.id(), h.handsOff(), backend.ErrMaintenance)
	case h.bmcLost():
		return fmt.Errorf("host %s: %w", h.id(), backend.ErrBMCLost)
	}
	return nil
}

// unusable is backend.Host.Unusable: a flaw that only an operator ends.
func (h *bareMetalHost) unusable(found *hardware) string {
	switch {
	case h.Spec.DisablePowerOff:
		return "that cannot be powered off (disablePowerOff)"
	case h.annotated("capm3.metal3.io/unhealthy"), h.annotated("capi.metal3.io/unhealthy"):
		return "that Cluster API has marked unhealthy"
	case h.stamp() == nil && h.marks().Unclean:
		return "not cleaned since the last claim, says the annotation " + marksKey
	case h.available() && h.Annotations[enrolledKey] == "" && len(found.interfaces(h.Spec.BootMAC)) == 0:
		return "of which no NIC is known"
	}
	return ""
}

// flaw says what, beside its state, keeps a new instance from the host for now.
func (h *bareMetalHost) flaw() string {
	switch {
	case h.handsOff() != "":
		return h.handsOff()
	case h.othersMark() != "":
		return "someone else's, by " + h.othersMark()
	case h.bmcLost():
		return "power failure"
	case h.trouble() != nil:
		return h.Status.ErrorType
	// The error of an image that Ironic refused stays until the next provisioning.
	// If it counted, one bad URL would take hosts out of service for good.
	case h.Status.OperationalStatus != "OK" && h.Status.ErrorType != provisioningError:
		return fmt.Sprintf("operational status %q", h.Status.OperationalStatus)
	case h.heldOffByAnother():
		return "held off by a reboot annotation"
	}
	return ""
}

func (h *bareMetalHost) heldOffByAnother() bool {
	for key := range h.Annotations {
		if strings.HasPrefix(key, rebootPrefix) && key != holdKey {
			return true
		}
	}
	return false
}

// trouble is Metal3's error, for a caller that waits on something it blocks.
func (h *bareMetalHost) trouble() error {
	if h.Status.ErrorType == "" || h.Status.ErrorType == provisioningError {
		return nil
	}
	return fmt.Errorf("host %s has a %s, and Metal3 tries again: %s", h.id(), h.Status.ErrorType, h.Status.ErrorMessage)
}
