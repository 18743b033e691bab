package metal3test

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	pausedKey   = "baremetalhost.metal3.io/paused"
	detachedKey = "baremetalhost.metal3.io/detached"
	rebootKey   = "reboot.metal3.io"

	provisioningError = "provisioning error"
	powerError        = "power management error"
)

// object is a BareMetalHost. It shares no type with the driver, so that a field
// which the driver misspells is missed here too.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Online bool `json:"online"`
		BMC    struct {
			Credentials string `json:"credentialsName"`
		} `json:"bmc,omitzero"`
		Image       *Image     `json:"image,omitempty"`
		Cleaning    string     `json:"automatedCleaningMode,omitempty"`
		UserData    *reference `json:"userData,omitempty"`
		MetaData    *reference `json:"metaData,omitempty"`
		NetworkData *reference `json:"networkData,omitempty"`
		// SiteNetworkData stands in for NetworkData.
		SiteNetworkData string            `json:"preprovisioningNetworkDataName,omitempty"`
		RootHints       map[string]string `json:"rootDeviceHints,omitempty"`
		RAID            struct {
			Software []any `json:"softwareRAIDVolumes,omitempty"`
		} `json:"raid,omitzero"`
	} `json:"spec"`
	Status Status `json:"status"`
}

type reference struct {
	Name string `json:"name"`
}

// Image is a BareMetalHost's image.
type Image struct {
	URL          string `json:"url"`
	Checksum     string `json:"checksum,omitempty"`
	ChecksumType string `json:"checksumType,omitempty"`
	Format       string `json:"format,omitempty"`
}

// Status is a BareMetalHost's status.
type Status struct {
	OperationalStatus  string `json:"operationalStatus"`
	ErrorType          string `json:"errorType,omitempty"`
	ErrorMessage       string `json:"errorMessage"`
	ErrorCount         int    `json:"errorCount"`
	FailCount          int    `json:"provisioningFailCount"`
	LastAttemptedImage *Image `json:"lastAttemptedImage,omitempty"`
	PoweredOn          bool   `json:"poweredOn"`
	Provisioning       struct {
		ID        string            `json:"ID"`
		State     string            `json:"state"`
		Image     Image             `json:"image"`
		RootHints map[string]string `json:"rootDeviceHints,omitempty"`
	} `json:"provisioning"`
	Tried struct {
		Credentials reference `json:"credentials"`
	} `json:"triedCredentials,omitzero"`
	History    map[string]period  `json:"operationHistory,omitempty"`
	Hardware   any                `json:"hardware,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

type period struct {
	Start metav1.Time `json:"start"`
}

// begin notes the start of a kind of work.
func (s *Status) begin(work string) {
	if s.History == nil {
		s.History = map[string]period{}
	}
	s.History[work] = period{Start: metav1.Now()}
}

func (s *Status) fail(errorType, message string) {
	s.OperationalStatus, s.ErrorType, s.ErrorMessage = "error", errorType, message
	s.ErrorCount++
}

// clearError keeps the count.
func (s *Status) clearError() { s.OperationalStatus, s.ErrorType, s.ErrorMessage = "OK", "", "" }

// heldOff tells whether a reboot annotation is in force, and whether one asks for a cut.
func (o *object) heldOff() (held, hard bool) {
	for key, value := range o.Annotations {
		var asked struct {
			Mode  string
			Force bool
		}
		_ = json.Unmarshal([]byte(value), &asked) // it may be empty
		if strings.HasPrefix(key, rebootKey) && (asked.Force || o.Status.Provisioning.State == "provisioned") {
			held, hard = true, hard || asked.Mode == "hard"
		}
	}
	return held, hard
}

// rootHints are those in force.
func (o *object) rootHints() map[string]string {
	if o.Spec.RootHints == nil {
		return map[string]string{"deviceName": "/dev/sda"}
	}
	return o.Spec.RootHints
}

// cancelled goes by the URL alone.
func (o *object) cancelled() bool {
	written := o.Status.Provisioning.Image.URL
	return o.DeletionTimestamp != nil || o.Spec.Image == nil || written != "" && written != o.Spec.Image.URL
}
