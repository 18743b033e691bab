package provisioning

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// signatures is what this log's provisioning has signed stamps with. A signature
// is a word and a serial.
type signatures struct {
	// Known has the latest word last. Each start signs one host with a new one, so
	// a copy of the installation finds a word that its own log lacks.
	Known []string `json:"known"`
	// Serial rises after edits that may reach no host, such as a revocation, so a
	// log that has gone back before them finds a higher one.
	Serial int64 `json:"serial,omitempty"`
}

func (s *signatures) latest() string { return fmt.Sprintf("%s.%d", s.Known[len(s.Known)-1], s.Serial) }

func splitSignature(signature string) (word string, serial int64) {
	word, number, _ := strings.Cut(signature, ".")
	serial, _ = strconv.ParseInt(number, 10, 64) // a word alone has serial 0
	return word, serial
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
func (p *provisioner) newSignature(ctx context.Context, hosts []backend.Host) (signature string, err error) {
	fresh := rand.Text()
	err = p.signatures().Update(ctx, signaturesKey, func(last *signatures) (*signatures, error) {
		last = cmp.Or(last, &signatures{})
		recent, next := last.Known[max(0, len(last.Known)-recentSignatures):], &signatures{Serial: last.Serial}
		for _, h := range hosts {
			word, serial := splitSignature(h.Signature)
			if word != "" && !slices.Contains(recent, word) && !slices.Contains(next.Known, word) {
				next.Known = append(next.Known, word)
			}
			next.Serial = max(next.Serial, serial)
		}
		next.Known = slices.Concat(next.Known, recent, []string{fresh})
		signature = next.latest()
		return next, nil
	})
	return signature, err
}

// followEdits notes the changes whose loss would let someone back in, or have a disk wiped.
func (s *surveyor) followEdits(ctx context.Context) {
	for _, kind := range []api.Object{&api.Tenant{}, &api.Instance{}, &api.InstancePool{}, &api.SecurityGroup{}} {
		s.Log.WatchEntries(ctx, api.KindOf(kind), func(old, now *eventlog.Entry) {
			if old.Exists() && now.Exists() && old.Object.Head().Metadata.Generation != now.Object.Head().Metadata.Generation {
				s.edited.Store(true)
			}
		})
	}
	token.Store{Log: s.Log}.WatchRemovals(ctx, func() { s.edited.Store(true) })
}

// countEdits records a higher serial, before anything is signed with it.
func (s *surveyor) countEdits(ctx context.Context) error {
	if !s.edited.Swap(false) {
		return nil
	}
	var signature string
	err := s.signatures().Update(ctx, signaturesKey, func(last *signatures) (*signatures, error) {
		last.Serial++
		signature = last.latest()
		return last, nil
	})
	if err != nil {
		s.edited.Store(true)
		return err
	}
	s.signature = signature
	return nil
}

// checkSignatures answers an unknown word with a new one, so that the other
// installation stops too: neither can tell which of them is the copy.
func (inv *inventory) checkSignatures(ctx context.Context, hosts []backend.Host) error {
	ours := cmp.Or(inv.signatures().Get(signaturesKey), &signatures{})
	for _, h := range hosts {
		entry := inv.byID[h.ID]
		if entry == nil || h.Stamp == nil || h.Signature == "" {
			continue
		}
		record := entry.Object.(*api.Host)
		switch word, serial := splitSignature(h.Signature); {
		case record.Status.Owner == nil || record.Status.Owner.UID != h.Stamp.UID:
			// An orphan's stamp is not this log's to begin with, and is reported as that.
		case !slices.Contains(ours.Known, word):
			_ = inv.Hosts.Sign(ctx, h.ID, *h.Stamp, rand.Text()) // this installation stops, whether or not the other hears of it
			return inv.doubt(ctx, reasonAnotherInstallation, fmt.Sprintf(
				"host %s was signed by a start of Metalbus that the event log does not know: a copy of this installation uses the same back end, or the store has gone back",
				record.Metadata.Name))
		case serial > ours.Serial:
			return inv.doubt(ctx, reasonStampsDisagree, fmt.Sprintf(
				"host %s was signed after edits or revocations that the event log lacks, so the store has gone back", record.Metadata.Name))
		}
	}
	return nil
}

// sign sees to it that one host in use shows the signature.
func (inv *inventory) sign(ctx context.Context, hosts []backend.Host, signature string) {
	if slices.ContainsFunc(hosts, func(h backend.Host) bool { return h.Signature == signature }) {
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
		if attempts++; inv.CheckLease() != nil || inv.Hosts.Sign(ctx, found.ID, *h.Status.Owner, signature) == nil || attempts == signAttempts {
			return
		}
	}
}
