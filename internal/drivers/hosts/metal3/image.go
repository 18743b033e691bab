package metal3

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/pkg/api"
)

type image struct {
	URL          string `json:"url"`
	Checksum     string `json:"checksum,omitempty"`
	ChecksumType string `json:"checksumType,omitempty"`
	Format       string `json:"format,omitempty"`
}

func (i *image) asked() api.Image {
	return api.Image{URL: i.URL, Checksum: i.Checksum, ChecksumType: i.ChecksumType, Format: i.Format}
}

func imageOf(want api.Image, lastError string) image {
	i := image{URL: want.URL, Checksum: strings.ToLower(want.Checksum), ChecksumType: want.ChecksumType, Format: ironic.FormatOf(want, lastError)}
	if strings.Contains(want.Checksum, "://") {
		// Ironic resolves a checksum file only where it picks the algorithm itself.
		i.Checksum, i.ChecksumType = want.Checksum, "auto"
	}
	return i
}

// refusal gives the failure of a deploy that Metal3 would refuse, or retry for
// ever without a word. It is known before an installed system is given up.
func refusal(want backend.Deployment, accept Accept) error {
	address, err := url.Parse(want.Image.URL)
	var object map[string]json.RawMessage
	var cause string
	switch {
	case err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, address.Scheme):
		cause = "the image's URL is not an http, https or oci address"
	case address.Scheme == "oci" && !accept.OCIImages:
		cause = "give the image's http or https URL; " + accept.require(runsOCI).Error()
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
	return &backend.Failure{Cause: cause, Detail: "Metal3 cannot take this deploy: " + cause, Blame: backend.BlameImage, Untouched: true}
}

// setImage has Metal3 provision an available host, for the run.
func (t *draft) setImage(r *run, i image) {
	t.spec.Image, t.spec.Online, t.hold, t.probe, t.marks.PowerReadIn = &i, true, false, false, ""
	r.Imaging, r.Fails, r.Errors = true, 0, t.host.Status.ErrorCount
	// The count can outlast the image's removal. Only another image resets it for sure.
	if t.host.lastAttempted(&i) {
		r.Fails = t.host.Status.FailCount
	}
}

// clearImage has Metal3 deprovision the host, and leave it off.
func (t *draft) clearImage() {
	t.spec = controls{Consumer: t.spec.Consumer, Cleaning: t.spec.Cleaning, RootHints: t.spec.RootHints}
	t.hold = false
	if !t.host.available() || t.host.inUse() {
		t.marks.PowerReadIn = ""
	}
}

func (t *draft) cleans() bool { return t.spec.Cleaning == nil || *t.spec.Cleaning != cleanNothing }

// provisioningFor does not count a host that waits for one of Metal3's slots.
func (h *bareMetalHost) provisioningFor(now time.Time) time.Duration {
	if h.state() != stateProvisioning || h.Status.OperationalStatus == "delayed" || h.provisioningBegan().IsZero() {
		return 0
	}
	return now.Sub(h.provisioningBegan())
}

func (h *bareMetalHost) lastAttempted(i *image) bool {
	return i != nil && h.Status.LastAttemptedImage != nil && *h.Status.LastAttemptedImage == *i
}

// imageNote is how Metal3 opens Ironic's text. Its words would be taken for a cause.
var imageNote = regexp.MustCompile(`^Image provisioning failed \(url: .*?\): `)

// notStarted opens the text of a validation, which Metal3 asks for before the deploy.
var notStarted = regexp.MustCompile(`^(host validation error|Validation failed)`)

const clearedError = "Metal3 has already cleared the error; see the events of the BareMetalHost"

// imagingFailure returns why the run's image was not written, or nil. Metal3
// clears an error and tries again by itself, so the counts are evidence too.
func (t *draft) imagingFailure(r *run) *backend.Failure {
	h, status := t.host, &t.host.Status
	shown := status.ErrorType == provisioningError
	failing := shown && (h.state() == stateProvisioning || h.available() && status.ErrorCount > r.Errors)
	failed := h.state() == stateDeprovisioning || h.lastAttempted(h.Spec.Image) && status.FailCount > r.Fails
	switch {
	case h.Spec.Image == nil:
		return unexplained("someone took the image off the BareMetalHost")
	case t.overdue && !shown:
		// Metal3 waits for ever for the text of a failure that Ironic has forgotten.
		return unexplained("Metal3 has reported neither success nor failure within deployTimeout; see the node's history in Ironic")
	case h.provisioned(), !failing && !failed:
		return nil
	case !shown:
		return unexplained(clearedError)
	}
	text := imageNote.ReplaceAllString(status.ErrorMessage, "")
	failure := ironic.ExplainDeploy(h.Spec.Image.asked(), text)
	// Metal3 counts a failure as it leaves the state. An earlier try may have got further.
	firstTry := status.FailCount <= r.Fails || status.FailCount == r.Fails+1 && h.state() != stateProvisioning
	failure.Untouched = firstTry && r.FirstError == "" && (failure.Untouched || notStarted.MatchString(text))
	return failure
}

// unexplained is a failure for which there is no text of Ironic's.
func unexplained(detail string) *backend.Failure {
	return &backend.Failure{Cause: "the image could not be written; the operator can see why on the host", Detail: detail}
}
