// Package ironic drives hosts through OpenStack Ironic. It decides from a
// node's state and the stamp on it alone, so a new process can take up any
// call that an old one left half done.
package ironic

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

// Driver is a backend.Driver for one Ironic.
type Driver struct {
	filter          selector
	suffix          string
	session         *session
	accept          Accept
	cleanSteps      []CleanStep
	callbackTimeout time.Duration
	// edition is the index of the newest of editions that Ironic is known to speak.
	edition atomic.Int32
	// silences has a silence for each node that waits for its agent.
	silences sync.Map
	// powerAsked has the last power request for each node. Losing it only
	// costs the report of one failed attempt.
	powerAsked sync.Map
	// verifyAsked has the nodes whose BMC Ironic was asked to check. Losing it only costs one more attempt.
	verifyAsked sync.Map
	// patching has a *sync.Mutex for each node. Ironic saves extra as a whole, so of
	// two patches at once, one could undo the other.
	patching sync.Map
	// fleet is how many nodes the last list had.
	fleet atomic.Int64
}

var (
	_ backend.Driver   = (*Driver)(nil)
	_ backend.Examiner = (*Driver)(nil)
)

// New checks the settings and reads the files that they name. It contacts nothing.
func New(settings Settings, logger *zap.Logger) (*Driver, error) {
	if err := settings.validate(); err != nil {
		return nil, err
	}
	session, err := newSession(settings)
	if err != nil {
		return nil, err
	}
	if !settings.Nodes.All && !settings.Nodes.narrows() {
		logger.Warn("no Ironic node will be used: say which are for Metalbus in backend.settings.nodes")
	}
	return &Driver{
		filter: newSelector(settings.Nodes), suffix: settings.NameSuffix, session: session,
		accept: settings.Accept, cleanSteps: settings.CleanSteps,
		callbackTimeout: cmp.Or(time.Duration(settings.CallbackTimeout), defaultCallbackTimeout),
	}, nil
}

// Name implements backend.Driver.
func (*Driver) Name() string { return "ironic" }

// MissingConsent implements backend.Consent. What a wipe lacks depends on the
// node, which is Unusable until the operator consents.
func (*Driver) MissingConsent(bool) error { return nil }

// AcceptsUnprovenWipe implements backend.Consent.
func (d *Driver) AcceptsUnprovenWipe() bool { return d.accept.UnprovenWipe }
