package metal3

import (
	"encoding/json"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

const (
	marksKey = "metalbus.io/claim"
	// signatureKey outlasts a claim.
	signatureKey = "metalbus.io/signature"
	// holdKey keeps a host off until we remove it.
	holdKey = rebootPrefix + "metalbus"
	// probeKey is the annotation that Metal3 removes when it finds the host off.
	probeKey = "reboot.metal3.io"
	// hardOff is the value of both. Without force, only a provisioned host heeds them.
	hardOff = `{"mode":"hard","force":true}`
)

// marks are what a claim remembers, in an annotation. Each is written in the
// same patch as the change that it stands for.
type marks struct {
	// Cleaning is the cleaning mode that the claim found.
	Cleaning *string `json:"cleaning,omitempty"`
	// RootHints are those that the claim found, if it has pinned the root disk.
	RootHints  *rootHints `json:"rootHints,omitempty"`
	RootPinned bool       `json:"rootPinned,omitempty"`
	// RootChosen is true once a deploy's rootDevice has replaced all the hints.
	RootChosen bool `json:"rootChosen,omitempty"`
	// PowerReadIn is the state in which the host was seen on, or probed, since
	// its image last changed.
	PowerReadIn string `json:"powerReadIn,omitempty"`
	// FirstBoot is true until the system that Metal3 started after a deploy is started again.
	FirstBoot bool `json:"firstBoot,omitempty"`
	// PowerErrors is Metal3's count of errors when the power was last asked for.
	PowerErrors int `json:"powerErrors,omitempty"`
	// Secrets has the prefix of each set of Secrets that may exist.
	Secrets []string `json:"secrets,omitempty"`
	Deploy  *run     `json:"deploy,omitempty"`
	Wipe    *run     `json:"wipe,omitempty"`
	Inspect *run     `json:"inspect,omitempty"`
	// Written is the last image that reached the disk, until a wipe.
	Written *image `json:"written,omitempty"`
	// Unclean is true while the disks may hold data that a deprovisioning would
	// not clean, because Metal3 does not count the host as provisioned.
	Unclean bool `json:"unclean,omitempty"`
}

// run is one deploy, wipe or inspection.
type run struct {
	Number int64 `json:"number"`
	// Imaging is true once the run has set spec.image.
	Imaging bool `json:"imaging,omitempty"`
	// Fails and Errors are Metal3's counts before the run could raise them.
	Fails  int `json:"fails,omitempty"`
	Errors int `json:"errors,omitempty"`
	// FirstError ended the first try of a deploy that is repeated with a stated format.
	FirstError string `json:"firstError,omitempty"`
	// Began is when Metal3 began the provisioning that ended a deploy.
	Began time.Time `json:"began,omitzero"`
	// Aborting is true while a wipe waits for the end of the reinstall that it overtook.
	Aborting bool `json:"aborting,omitempty"`
	// Leftover is how many more errors may be those of an earlier wipe.
	Leftover int `json:"leftover,omitempty"`
	// Cleaned is true if Metal3 has cleaned the host after an image.
	Cleaned bool             `json:"cleaned,omitempty"`
	Done    bool             `json:"done,omitempty"`
	Failure *backend.Failure `json:"failure,omitempty"`
}

func (r *run) is(number int64) bool { return r != nil && r.Number == number }
func (r *run) open() bool           { return r != nil && !r.Done && r.Failure == nil }

// outcome is what a method answers for the run as it stands.
func (r *run) outcome() (bool, error) {
	if r.Failure != nil {
		return false, r.Failure
	}
	return r.Done, nil
}

// marks assumes the worst of a claim whose marks were removed or damaged.
func (h *bareMetalHost) marks() (m marks) {
	text, found := h.Annotations[marksKey]
	if (found || h.stamp() != nil) && json.Unmarshal([]byte(text), &m) != nil {
		return marks{Cleaning: h.Spec.Cleaning, Unclean: true}
	}
	return m
}
