package ironic

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// refused is a failure that the tenant's input makes certain, found before anything was done.
func refused(cause, detail string) *backend.Failure {
	return &backend.Failure{Cause: cause, Detail: detail, Blame: backend.BlameImage, Untouched: true}
}

// A cause is a fixed sentence, so nothing of Ironic's text reaches a tenant.
type cause struct {
	text     *regexp.Regexp
	blame    backend.Blame
	sentence string
}

func because(pattern string, blame backend.Blame, sentence string) cause {
	return cause{text: regexp.MustCompile("(?is)" + pattern), blame: blame, sentence: sentence}
}

const (
	onImage, onHost, onNeither = backend.BlameImage, backend.BlameHost, backend.Blame("")

	unknownDeployCause = "the image could not be written; the operator can see why on the host"
	operatorAtWork     = "the operator is working on the host, so it takes no image now"
	deployTimeout      = "Timeout reached while waiting for callback"
	// lead is what Metal3 puts before Ironic's text.
	lead = `^((Image provisioning|Deprovisioning|Cleaning) failed: )?`
)

var (
	powerCause = because(`power|redfish|ipmi|\bBMC\b`, onHost, "the host's management controller did not carry out a command")

	// The first match counts. The agent quotes file names and servers' answers, which a
	// tenant chooses, so all that can hold them comes before any blame on the host.
	deployCauses = []cause{
		because(`checksum.*(must be provided|algorithm|md5)|algorithm.*checksum`, onImage, "the image's checksum is missing, or of a type that is not accepted"),
		because(`checksum`, onImage, "the image does not match its checksum, or the checksum file cannot be read"),
		because(`config.?drive.*(size exceeds|in the database|was refused)`, onImage, "the config drive was refused; check the size and form of the user data and the network data"),
		because(`config.?drive`, onNeither, "the config drive could not be put on the disk; the operator can see why on the host"),
		because(`Cannot grow device files|no space left|too (small|large|big)|memory size is too|not enough|insufficient`, onImage, "the image does not fit the host"),
		because(`Unable to write image to device.*Input/output error$`, onNeither, "the image could not be written to the host's disk"),
		because(`image.(href|source)|download|image.*(not be found|not found|unreachable)`, onImage, "the image could not be fetched; check its URL"),
		because(`valid partition table|No partitions found`, onImage, "the image has no partition table: it must be of a whole disk, not compressed, and in the stated format"),
		because(`image.*(format|unacceptable|not valid|invalid)|invalid.?image|Security: |Unknown driver|qemu-img: (Could not open|error while reading)`, onImage, "the image is damaged, or not in the stated format"),
		because(`timeout|timed out`, onNeither, "the host did not answer in time while the image was being written"),
		because(`abort`, onNeither, "the operator stopped the deploy"),
		because(`No suitable device was found`, onHost, "the host has no disk for the image"),
		because(`Input/output error`, onHost, "the image could not be written to the host's disk"),
		because(`bootloader|EFI`, onNeither, "no boot loader could be set up; the image must boot the way the host does, by BIOS or UEFI"),
		powerCause,
	}
	wipeCauses = []cause{
		because(`timeout|timed out|was aborted$`, onNeither, "the host did not answer in time while it was being wiped"),
		because(`abort`, onNeither, "the operator stopped the wipe"),
		because(`not allowed|does not support this|unexpected arguments|required arguments`, onNeither, "the back end does not accept the steps of the wipe"),
		because(`erase`, onHost, "the host's disks could not be erased"),
		powerCause,
	}

	// beforeBoot matches the failures that the conductor meets before it starts the host.
	beforeBoot = regexp.MustCompile(lead + `(Failed to (prepare to deploy|(prepare|store|upload) the configdrive)|Cannot get deploy steps)`)
	// silent matches Ironic's own time limits, and an abort before the agent's first step.
	silent = regexp.MustCompile(lead + `(Timeout reached while (waiting for callback|cleaning)|By request, the clean operation was aborted$)`)
	// fetched matches the address of what the conductor could not fetch.
	fetched = regexp.MustCompile(`(?:image href|download image) (https?://\S+?),? (?:failed|reason)`)

	urls = regexp.MustCompile(`\w+://\S+`)
	// stepArguments matches the rest of an error that dumps an agent's command.
	stepArguments = regexp.MustCompile(`(?s)['"](configdrive|user_data|image_server_password)['"]:.*`)
)

// ExplainDeploy turns Ironic's text about a failed deploy into a Failure. A fetch
// that failed is the image's fault only if it names the image: Ironic uses the
// same words for its own ramdisk.
func ExplainDeploy(image api.Image, detail string) *backend.Failure {
	f := newFailure(deployCauses, unknownDeployCause, detail)
	if m := fetched.FindStringSubmatch(detail); m != nil && strings.HasPrefix(image.URL, "http") && !strings.HasPrefix(m[1], image.URL) && m[1] != image.Checksum {
		f.Cause, f.Blame = unknownDeployCause, onNeither
	}
	return f
}

// ExplainWipe turns Ironic's text about a failed cleaning into a Failure.
func ExplainWipe(detail string) *backend.Failure {
	f := newFailure(wipeCauses, "the host could not be wiped; the operator can see why on the host", detail)
	if strings.HasSuffix(f.Detail, "was aborted") {
		// Ironic's words alone read as if a person had stopped it.
		f.Detail = "its agent had not called back; check that the host can boot from the network (Ironic: " + f.Detail + ")"
	}
	return f
}

func newFailure(causes []cause, otherwise, detail string) *backend.Failure {
	f := &backend.Failure{Cause: otherwise, Detail: shorten(stepArguments.ReplaceAllString(detail, "…"))}
	f.Untouched, f.Stray = beforeBoot.MatchString(detail), silent.MatchString(detail)
	words := urls.ReplaceAllString(f.Detail, "")
	for _, c := range causes {
		if c.text.MatchString(words) {
			f.Cause, f.Blame = c.sentence, c.blame
			break
		}
	}
	return f
}

// errorText is why the node is in its state. A power sync may have cleared
// last_error already; then the node's history may still have it.
func (d *Driver) errorText(ctx context.Context, n *node) string {
	if n.LastError != "" {
		return n.LastError
	}
	if n.State == stateError || n.State == stateEnroll || strings.HasSuffix(n.State, " failed") {
		entries, _ := d.history(ctx, n) // without it the failure only lacks its detail
		for _, entry := range entries {
			if entry.Severity == "ERROR" {
				return entry.Event
			}
		}
	}
	return "the node is in the state " + n.State + ", and Ironic does not say why"
}

type historyEntry struct {
	Severity, Event string
	At              time.Time `json:"created_at"`
}

// history gives the node's latest entries, newest first, or none if Ironic keeps or shows none.
func (d *Driver) history(ctx context.Context, n *node) ([]historyEntry, error) {
	var reply struct{ History []historyEntry }
	newest := url.Values{"sort_dir": {"desc"}, "limit": {"20"}, "detail": {"true"}}
	err := d.send(ctx, request{version: versionHistory, method: http.MethodGet, path: "nodes/" + n.UUID + "/history", query: newest, reply: &reply})
	return reply.History, unlessAbsent(err)
}

func shorten(text string) string {
	const limit = 1000
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
