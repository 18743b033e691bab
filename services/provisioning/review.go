package provisioning

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/records"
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
	p.Logger.Error("the back end's stamps disagree with the event log, so nothing is erased, expired, powered or rewired: see `metalbus doctor`",
		zap.String("reason", reason), zap.String("problem", problem))
	return errors.Join(fmt.Errorf("%w: %s", errDoubted, problem), records.RaiseDoubt(ctx, p.Log, reason, problem))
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
	case found.Stamp == nil || found.Foreign || h.Status.Quarantine != nil || resource.Recovering(h):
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
