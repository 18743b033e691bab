package provisioning

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// signature says how far a log has come. It is recorded there, and then written
// on one host, where no snapshot of this machine takes it back.
type signature struct {
	// Installation is the same in all copies of a log. A host may still show
	// the signature of another that used it before.
	Installation string `json:"installation"`
	// Serial rises with each start, and after edits that may reach no host, such as a revocation.
	Serial int64 `json:"serial"`
	// Word is new with each start, and so tells two copies apart.
	Word string `json:"word"`
	// WordSince is the serial at which Word was new. It is only in the log.
	WordSince int64 `json:"wordSince"`
}

const (
	signatureKey    = "provisioning"
	signatureFormat = "%s %d %s"
	// signAttempts bounds the hosts that one round tries to sign.
	signAttempts = 3
)

func (s signature) String() string {
	return fmt.Sprintf(signatureFormat, s.Installation, s.Serial, s.Word)
}

// on gives the signature that a host shows, if that is of the same installation.
func (s signature) on(h backend.Host) (shown signature, ok bool) {
	if h.Signature == "" {
		return shown, false
	}
	_, err := fmt.Sscanf(h.Signature, signatureFormat, &shown.Installation, &shown.Serial, &shown.Word)
	return shown, err == nil && shown.Installation == s.Installation
}

// isLastOn reports whether a host shows s, and none a later one. Then no log has signed an edit that s lacks.
func (s signature) isLastOn(hosts []backend.Host) (last bool) {
	for _, h := range hosts {
		if h.Signature == s.String() {
			last = true
		} else if shown, ok := s.on(h); ok && shown.Serial >= s.Serial {
			return false
		}
	}
	return last
}

func (p *provisioner) signatures() eventlog.Records[signature] {
	return eventlog.NewRecords[signature](p.Log, "signature")
}

func (p *provisioner) signature() signature {
	return *cmp.Or(p.signatures().Get(signatureKey), &signature{Installation: p.Log.ID()})
}

// newSignature records a new word, with a serial beyond all that the hosts show.
func (p *provisioner) newSignature(ctx context.Context, hosts []backend.Host) error {
	return p.signatures().Update(ctx, signatureKey, func(ours *signature) (*signature, error) {
		ours = cmp.Or(ours, &signature{Installation: p.Log.ID()})
		for _, h := range hosts {
			if shown, ok := ours.on(h); ok {
				ours.Serial = max(ours.Serial, shown.Serial)
			}
		}
		ours.Serial++
		ours.Word, ours.WordSince = rand.Text(), ours.Serial
		return ours, nil
	})
}

// checkSignatures raises a doubt if a host shows a signature that this log has not come to.
func (p *provisioner) checkSignatures(ctx context.Context, hosts ...backend.Host) error {
	ours := p.signature()
	for _, h := range hosts {
		switch shown, ok := ours.on(h); {
		case !ok || shown.Serial < ours.WordSince:
		case shown.Word != ours.Word:
			// A third word stops the other installation too: neither can tell which of them is the copy.
			shown.Word = rand.Text()
			_ = p.Hosts.Sign(ctx, h.ID, *cmp.Or(h.Stamp, &api.Owner{}), shown.String()) // this one stops in any case
			return p.doubt(ctx, reasonAnotherInstallation, fmt.Sprintf(
				"host %s was signed by a start of Metalbus that the event log does not know: a copy of this installation uses the same back end, or the store has gone back",
				cmp.Or(h.Name, h.ID)))
		case shown.Serial > ours.Serial:
			return p.doubt(ctx, reasonStampsDisagree, fmt.Sprintf(
				"host %s was signed after edits or revocations that the event log lacks, so the store has gone back", cmp.Or(h.Name, h.ID)))
		}
	}
	return nil
}

// signer keeps the latest signature on one host, in use or free.
type signer struct {
	*provisioner
	wake reconcile.Signal
	// edited is true if the serial is older than an edit that must not be lost.
	edited atomic.Bool
	// bearer is the name of the host that was signed last, which is tried first.
	bearer atomic.Pointer[string]
	// behind is when signing began to fail, or nil.
	behind atomic.Pointer[time.Time]
	// counted is the last question for which the serial has risen.
	counted int64
}

func (s *signer) run(ctx context.Context) {
	s.followEdits(ctx)
	records.WatchQuestions(ctx, s.Log, records.SignatureKey, s.wake.Raise)
	// Each signature locks a node for a moment, so a flood of edits gets one a second.
	pace := rate.NewLimiter(1, 3)
	reconcile.Periodic{Name: "signing a host", Logger: s.Logger, Wake: s.wake, Work: func(ctx context.Context) (time.Duration, error) {
		retry := min(time.Duration(s.Config.Provisioning.PollInterval), time.Second)
		if s.CheckLease() != nil || pace.Wait(ctx) != nil {
			return retry, nil
		}
		if signed, err := s.sign(ctx); !signed || err != nil {
			s.behind.CompareAndSwap(nil, new(time.Now()))
			return retry, err
		}
		s.behind.Store(nil)
		return time.Hour, nil
	}}.Run(ctx)
}

// followEdits notes what would be undone in silence if the store went back.
func (s *signer) followEdits(ctx context.Context) {
	edited := func() { s.edited.Store(true); s.wake.Raise() }
	for _, kind := range api.Kinds() {
		s.Log.WatchEntries(ctx, kind, func(old, now *eventlog.Entry) {
			if !old.Exists() || now.Object == nil || resource.Deleting(old.Object) {
				return
			}
			_, instance := now.Object.(*api.Instance)
			switch deleted := resource.Deleting(now.Object); {
			case deleted && instance:
				// The host's stamp will show this. But the bearer is read, since a
				// machine that came back with its memory has made no start to check.
				s.wake.Raise()
			case deleted, old.Object.Head().Metadata.Generation != now.Object.Head().Metadata.Generation:
				edited()
			}
		})
	}
	token.Store{Log: s.Log}.WatchRemovals(ctx, edited)
}

// findBearer gives the serial on the host that was signed last. It must come
// before the first signing, or each start would sign another host.
func (s *signer) findBearer(known *inventory, hosts []backend.Host) (highest int64) {
	ours := s.signature()
	for _, h := range hosts {
		if shown, ok := ours.on(h); ok && shown.Serial > highest && known.byID[h.ID] != nil {
			highest = shown.Serial
			s.bearer.Store(&known.byID[h.ID].Key.Name)
		}
	}
	return highest
}

// findings passes over a failure that is as short as a busy host's.
func (s *signer) findings() []events.Finding {
	if since := s.behind.Load(); since == nil || time.Since(*since) < time.Minute {
		return nil
	}
	return []events.Finding{{
		Subject: "the back end", Reason: "NotSigned", Severity: events.SeverityWarning,
		Problem: "no host takes the event log's signature, so a snapshot of this machine could undo edits and revocations unnoticed",
		Advice:  "make one host available; if there is one, provisioning's log has the back end's answer",
	}}
}

// sign gives false if no host can take the signature just now.
func (s *signer) sign(ctx context.Context) (signed bool, failure error) {
	question, attempts := records.Comparisons(s.Log).Get(records.SignatureKey), 0
	if question != nil && question.Asked > max(question.Answered, s.counted) {
		s.counted = question.Asked
		s.edited.Store(true)
	}
	for h := range s.candidates {
		if h.Status.Unavailable != nil || h.Status.Quarantine != nil || resource.Leaving(h) || resource.NewToBackend(h) && h.Status.Owner == nil {
			continue
		}
		switch err := s.signOn(ctx, h); {
		case err == nil:
			s.bearer.Store(&h.Metadata.Name)
			return true, records.Answer(ctx, s.Log, records.SignatureKey, question)
		case errors.Is(err, errDoubted):
			return false, err
		case !errors.Is(err, backend.ErrBusy) && !errors.Is(err, backend.ErrNotOurs):
			failure = err
		}
		if attempts++; attempts == signAttempts {
			break
		}
	}
	return false, failure
}

// candidates lists the fleet only if the bearer will not do.
func (s *signer) candidates(yield func(*api.Host) bool) {
	bearer, ok := eventlog.Get[*api.Host](s.Log, api.Fleet, *cmp.Or(s.bearer.Load(), new("")))
	if ok && !yield(bearer) {
		return
	}
	for _, h := range eventlog.List[*api.Host](s.Log) {
		if h != bearer && !yield(h) {
			return
		}
	}
}

// signOn reads the host first, so that it never writes over the news of a copy or a loss.
func (s *signer) signOn(ctx context.Context, h *api.Host) error {
	found, err := s.Hosts.Get(ctx, h.Status.ExternalID)
	if err == nil {
		err = s.checkSignatures(ctx, found)
	}
	if err == nil {
		err = s.countEdits(ctx)
	}
	if err != nil {
		return err
	}
	latest := s.signature().String()
	if found.Signature == latest {
		return nil
	}
	if err := s.CheckLease(); err != nil {
		return err
	}
	return s.Hosts.Sign(ctx, found.ID, *cmp.Or(h.Status.Owner, &api.Owner{}), latest)
}

// countEdits records a higher serial, before anything is signed with it.
func (s *signer) countEdits(ctx context.Context) error {
	if !s.edited.Swap(false) {
		return nil
	}
	err := s.signatures().Update(ctx, signatureKey, func(ours *signature) (*signature, error) {
		ours.Serial++
		return ours, nil
	})
	if err != nil {
		s.edited.Store(true)
	}
	return err
}
