package provisioning

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/backend"
	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/ledger"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// The doubts that the stamps in the back end can raise.
const (
	reasonStampsDisagree      = "StampsDisagree"
	reasonAnotherInstallation = "AnotherInstallation"
)

var errDoubted = errors.New("the back end's stamps cast doubt on the event log")

// doubt stops the installation's hands until the operator has chosen.
func (p *provisioner) doubt(ctx context.Context, reason, problem string) error {
	return errors.Join(fmt.Errorf("%w: %s", errDoubted, problem), ledger.RaiseDoubt(ctx, p.Log, reason, problem))
}

// checkStamps finds out whether the log has gone back, which nothing in or
// beside the store can tell if a whole disk came back from a snapshot.
func (inv *inventory) checkStamps(ctx context.Context, hosts []backend.Host) error {
	var ahead []string
	for _, found := range hosts {
		entry := inv.byID[found.ID]
		if entry == nil {
			continue
		}
		h := entry.Object.(*api.Host)
		switch why := inv.evidenceOn(h, &found).aheadOfRecord(); {
		case why == "":
		case inv.Log.Peek(entry.Key).Seq != entry.Seq:
			return fmt.Errorf("host %s changed while the back end was read", h.Metadata.Name)
		default:
			ahead = append(ahead, fmt.Sprintf("host %s (%s)", h.Metadata.Name, why))
		}
	}
	if len(ahead) == 0 {
		return nil
	}
	const named = 3
	return inv.doubt(ctx, reasonStampsDisagree,
		fmt.Sprintf("the event log knows less than the stamps on %d of the hosts, such as %s", len(ahead), strings.Join(ahead[:min(named, len(ahead))], ", ")))
}

// aheadOfRecord says what the stamp shows that the log would hold if it were
// current: each intent is recorded before it is stamped. It passes over what the
// record already reports.
func (e evidence) aheadOfRecord() string {
	h, i, found := e.host, e.instance, e.found
	switch {
	case found.Stamp == nil || found.Foreign || h.Status.Quarantine != nil || recovering(h):
		return ""
	case resource.Disputed(h) || resource.Unavailable(h, resource.ReasonTaken):
		return ""
	case h.Status.Owner == nil || h.Status.Owner.UID != found.Stamp.UID:
		return carries(*found.Stamp)
	case i != nil && found.Serial > i.Status.Attempts.Serial:
		return "it was reinstalled"
	case i != nil && found.WipeBegun && atRest(i, h):
		return "a wipe has begun"
	}
	return ""
}

// signatures are the words that this log's provisioning has signed stamps with,
// the latest last. Each start signs one host with a new one, so a copy of the
// installation finds a word that its own log lacks.
type signatures struct {
	Known []string `json:"known"`
}

const (
	signaturesKey = "provisioning"
	// recentSignatures are kept though no host shows them: a slow call may yet land.
	recentSignatures = 16
	// signAttempts bounds the hosts that one survey tries to sign.
	signAttempts = 3
)

func (p *provisioner) signatures() eventlog.Records[signatures] {
	return eventlog.NewRecords[signatures](p.Log, "signature")
}

// newSignature records a new word before anything is signed with it. It takes
// those that the hosts show for this log's own.
func (p *provisioner) newSignature(ctx context.Context, hosts []backend.Host) (string, error) {
	word := rand.Text()
	return word, p.signatures().Update(ctx, signaturesKey, func(last *signatures) (*signatures, error) {
		var recent, known []string
		if last != nil {
			recent = last.Known[max(0, len(last.Known)-recentSignatures):]
		}
		for _, h := range hosts {
			if h.Signature != "" && !slices.Contains(recent, h.Signature) && !slices.Contains(known, h.Signature) {
				known = append(known, h.Signature)
			}
		}
		return &signatures{Known: slices.Concat(known, recent, []string{word})}, nil
	})
}

// checkSignatures answers an unknown signature with a new one, so that the other
// installation stops too: neither can tell which of them is the copy.
func (inv *inventory) checkSignatures(ctx context.Context, hosts []backend.Host) error {
	ours := inv.signatures().Get(signaturesKey)
	for _, h := range hosts {
		entry := inv.byID[h.ID]
		if entry == nil || h.Stamp == nil || h.Signature == "" || ours != nil && slices.Contains(ours.Known, h.Signature) {
			continue
		}
		// An orphan's stamp is not this log's to begin with, and is reported as that.
		if record := entry.Object.(*api.Host); record.Status.Owner != nil && record.Status.Owner.UID == h.Stamp.UID {
			_ = inv.Hosts.Sign(ctx, h.ID, *h.Stamp, rand.Text()) // this installation stops, whether or not the other hears of it
			return inv.doubt(ctx, reasonAnotherInstallation, fmt.Sprintf(
				"host %s was signed by a start of Metalbus that the event log does not know: a copy of this installation uses the same back end, or the store has gone back",
				record.Metadata.Name))
		}
	}
	return nil
}

// sign sees to it that one host in use shows the word.
func (inv *inventory) sign(ctx context.Context, hosts []backend.Host, word string) {
	if slices.ContainsFunc(hosts, func(h backend.Host) bool { return h.Signature == word }) {
		return
	}
	attempts := 0
	for _, found := range hosts {
		entry := inv.byID[found.ID]
		if entry == nil || found.Stamp == nil {
			continue
		}
		// A host at rest is neither locked nor about to lose its stamp.
		h := entry.Object.(*api.Host)
		if i := inv.evidenceOn(h, &found).instance; i == nil || h.Status.Unavailable != nil || !atRest(i, h) {
			continue
		}
		if attempts++; inv.CheckLease() != nil || inv.Hosts.Sign(ctx, found.ID, *h.Status.Owner, word) == nil || attempts == signAttempts {
			return
		}
	}
}
