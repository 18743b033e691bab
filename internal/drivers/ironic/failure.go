package ironic

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/metalbus/metalbus/internal/backend"
)

// failure is a backend.Failure as the stamp keeps it, since Ironic forgets
// last_error at its next power sync.
type failure backend.Failure

func (f *failure) err() error { return new(backend.Failure(*f)) }

// A cause is a fixed sentence, so nothing of Ironic's text reaches a tenant.
type cause struct {
	text     *regexp.Regexp
	sentence string
}

func because(pattern, sentence string) cause {
	return cause{text: regexp.MustCompile("(?is)" + pattern), sentence: sentence}
}

var (
	powerCause = because(`power|redfish|ipmi|\bBMC\b`, "the host's management controller did not carry out a command")

	deployCauses = []cause{
		because(`checksum.*(must be provided|algorithm|md5)|algorithm.*checksum`, "the image's checksum is missing, or of a type that is not accepted"),
		because(`checksum`, "the image does not match its checksum, or the checksum file cannot be read"),
		because(`config.?drive`, "the config drive could not be made; check the user data and the network data"),
		because(`image.(href|source)|download|image.*(not be found|not found|unreachable)`, "the image could not be fetched; check its URL"),
		because(`no space|too (small|large|big)|not enough|insufficient|exceeds`, "the image does not fit the host"),
		because(`image.*(format|unacceptable|not valid|invalid)|invalid.?image`, "the image is damaged, or not in the stated format"),
		because(`timeout|timed out`, "the host did not answer in time while the image was being written"),
		because(`abort`, "the operator stopped the deploy"),
		powerCause,
		because(`disk|device|write_image`, "the image could not be written to the host's disk"),
	}
	wipeCauses = []cause{
		because(`timeout|timed out`, "the host did not answer in time while it was being wiped"),
		because(`abort`, "the operator stopped the wipe"),
		because(`erase`, "the host's disks could not be erased"),
		powerCause,
	}

	urls = regexp.MustCompile(`\w+://\S+`)
	// stepArguments matches the rest of an error that dumps an agent's command.
	stepArguments = regexp.MustCompile(`(?s)['"](configdrive|user_data|image_server_password)['"]:.*`)
)

func deployFailure(detail string) *failure {
	return newFailure(deployCauses, "the image could not be written; the operator can see why on the host", detail)
}

func wipeFailure(detail string) *failure {
	return newFailure(wipeCauses, "the host could not be wiped; the operator can see why on the host", detail)
}

// ExplainDeploy is for a back end that passes on Ironic's text about a deploy.
func ExplainDeploy(detail string) backend.Failure { return backend.Failure(*deployFailure(detail)) }

// ExplainWipe is ExplainDeploy for a wipe.
func ExplainWipe(detail string) backend.Failure { return backend.Failure(*wipeFailure(detail)) }

func newFailure(causes []cause, otherwise, detail string) *failure {
	f := &failure{Cause: otherwise, Detail: shorten(stepArguments.ReplaceAllString(detail, "…"))}
	words := urls.ReplaceAllString(f.Detail, "")
	for _, c := range causes {
		if c.text.MatchString(words) {
			f.Cause = c.sentence
			break
		}
	}
	return f
}

// complaint is why the node is in its state. A power sync may have cleared
// last_error already; then the node's history may still have it.
func (d *Driver) complaint(ctx context.Context, n *node) string {
	if n.LastError != "" {
		return n.LastError
	}
	var reply struct {
		History []struct{ Severity, Event string }
	}
	failed := n.State == stateError || strings.HasSuffix(n.State, " failed")
	newest := url.Values{"sort_dir": {"desc"}, "limit": {"10"}, "detail": {"true"}}
	if failed && d.send(ctx, request{version: versionHistory, method: http.MethodGet, path: "nodes/" + n.UUID + "/history", query: newest, reply: &reply}) == nil {
		for _, entry := range reply.History {
			if entry.Severity == "ERROR" {
				return entry.Event
			}
		}
	}
	return "the node is in the state " + n.State + ", and Ironic does not say why"
}

func shorten(text string) string {
	const limit = 1000
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
