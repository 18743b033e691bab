package metal3test

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	pausedKey   = "baremetalhost.metal3.io/paused"
	detachedKey = "baremetalhost.metal3.io/detached"

	provisioningError = "provisioning error"
	powerError        = "power management error"
)

// object is a BareMetalHost. It shares no type with the driver, so that a field
// which the driver misspells is missed here too.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Online      bool       `json:"online"`
		Image       *Image     `json:"image,omitempty"`
		Cleaning    string     `json:"automatedCleaningMode,omitempty"`
		UserData    *reference `json:"userData,omitempty"`
		MetaData    *reference `json:"metaData,omitempty"`
		NetworkData *reference `json:"networkData,omitempty"`
		// SiteNetworkData stands in for NetworkData.
		SiteNetworkData string `json:"preprovisioningNetworkDataName,omitempty"`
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
		ID    string `json:"ID"`
		State string `json:"state"`
		Image Image  `json:"image"`
	} `json:"provisioning"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

func (s *Status) fail(errorType, message string) {
	s.OperationalStatus, s.ErrorType, s.ErrorMessage = "error", errorType, message
	s.ErrorCount++
}

// clearError keeps the count.
func (s *Status) clearError() { s.OperationalStatus, s.ErrorType, s.ErrorMessage = "OK", "", "" }

// heldOff tells whether a suffixed reboot annotation is in force.
func (o *object) heldOff() bool {
	for key := range o.Annotations {
		if strings.HasPrefix(key, "reboot.metal3.io/") {
			return o.Status.Provisioning.State == "provisioned"
		}
	}
	return false
}

// cancelled goes by the URL alone.
func (o *object) cancelled() bool {
	written := o.Status.Provisioning.Image.URL
	return o.Spec.Image == nil || written != "" && written != o.Spec.Image.URL
}
