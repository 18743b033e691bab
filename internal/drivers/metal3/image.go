package metal3

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/drivers/ironic"
	"github.com/metalbus/metalbus/pkg/api"
)

type image struct {
	URL          string `json:"url"`
	Checksum     string `json:"checksum,omitempty"`
	ChecksumType string `json:"checksumType,omitempty"`
	Format       string `json:"format,omitempty"`
}

func imageOf(want api.Image) image {
	i := image{URL: want.URL, Checksum: strings.ToLower(want.Checksum), ChecksumType: want.ChecksumType, Format: want.Format}
	if strings.Contains(want.Checksum, "://") {
		// Ironic resolves a checksum file only where it picks the algorithm itself.
		i.Checksum, i.ChecksumType = want.Checksum, "auto"
	}
	return i
}

// refusal gives the failure of a deploy that Metal3 would refuse, or retry for
// ever without a word. It is known before an installed system is given up.
func refusal(want backend.Deployment) error {
	address, err := url.Parse(want.Image.URL)
	var object map[string]json.RawMessage
	var cause string
	switch {
	case err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, address.Scheme):
		cause = "the image's URL is not an http, https or oci address"
	case address.Scheme == "oci" && want.Image.Checksum != "":
		cause = "an oci image takes no checksum here; put its digest in the URL"
	case address.Scheme != "oci" && want.Image.Checksum == "":
		cause = "the image needs a checksum"
	case !slices.Contains([]string{"", "raw", "qcow2", "vdi", "vmdk"}, want.Image.Format):
		cause = "the image's format must be raw, qcow2, vdi or vmdk"
	case !utf8.ValidString(want.UserData):
		cause = "the user data is not UTF-8 text"
	case len(want.NetworkData) > 0 && (json.Unmarshal(want.NetworkData, &object) != nil || object == nil):
		cause = "the network data is not a JSON object"
	default:
		return nil
	}
	return &backend.Failure{Cause: cause, Detail: "Metal3 cannot take this deploy: " + cause}
}

// setImage has Metal3 provision an available host, for the run.
func (t *draft) setImage(r *run, i image) {
	t.spec.Image, t.spec.Online, t.hold = &i, true, false
	r.Imaging, r.Fails, r.Errors = true, 0, t.host.Status.ErrorCount
	// The count can outlast the image's removal. Only another image resets it for sure.
	if t.host.lastAttempted(&i) {
		r.Fails = t.host.Status.FailCount
	}
}

// clearImage has Metal3 deprovision the host, and leave it off.
func (t *draft) clearImage() {
	t.spec = controls{Consumer: t.spec.Consumer, Cleaning: t.spec.Cleaning}
	t.hold = false
}

func (h *bareMetalHost) lastAttempted(i *image) bool {
	return h.Status.LastAttemptedImage != nil && *h.Status.LastAttemptedImage == *i
}

// imageNote is how Metal3 opens Ironic's text. Its words would be taken for a cause.
var imageNote = regexp.MustCompile(`^Image provisioning failed \(url: .*?\): `)

const clearedError = "Metal3 has already cleared the error; see the events of the BareMetalHost"

// imagingFailure returns why the run's image was not written, or nil. Metal3
// clears an error and tries again by itself, so the counts are evidence too.
func (h *bareMetalHost) imagingFailure(r *run) *backend.Failure {
	if h.Spec.Image == nil {
		return new(ironic.ExplainDeploy("someone took the image off the BareMetalHost"))
	}
	status := &h.Status
	shown := status.ErrorType == provisioningError
	failing := shown && (h.state() == stateProvisioning || h.available() && status.ErrorCount > r.Errors)
	failed := h.state() == stateDeprovisioning || h.lastAttempted(h.Spec.Image) && status.FailCount > r.Fails
	switch {
	case h.provisioned(), !failing && !failed:
		return nil
	case shown:
		return new(ironic.ExplainDeploy(imageNote.ReplaceAllString(status.ErrorMessage, "")))
	}
	return new(ironic.ExplainDeploy(clearedError))
}
