// Package netris is the fabric manager for a Netris controller.
//
// Netris takes no version and no idempotency key, so each object is found by
// its name, which carries the stamp, and each V-Net has one writer.
package netris

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"
	"go4.org/netipx"
	"golang.org/x/sync/semaphore"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// Driver is the manager.
type Driver struct {
	settings Settings
	closed   *netipx.IPSet
	logger   *zap.Logger
	client   *client
	cache    cache
	members  members
	writers  sync.Map // of *writer, by V-Net id
	hosts    sync.Map // of *host, by name
	// leaseSubnets has, by V-Net id, the IPAM subnet that lists its leases.
	leaseSubnets sync.Map
	// translating is held from the search for an address's user until it has one.
	translating *semaphore.Weighted
	// filtering guards attached, narrowed and the ACLs, since two ports share a pair's entries.
	filtering *semaphore.Weighted
	// attached has, by seat, each port that was wired since the start. It is zero for one on no subnet.
	attached map[number]attached
	// narrowed has the VPCs that narrowUnwired is done with.
	narrowed map[number]bool
}

var (
	_ fabric.Networks     = (*Driver)(nil)
	_ fabric.Ports        = (*Driver)(nil)
	_ fabric.Segments     = (*Driver)(nil)
	_ fabric.Translations = (*Driver)(nil)
	_ fabric.LeaseReader  = (*Driver)(nil)
	_ fabric.Runner       = (*Driver)(nil)
	_ fabric.Auditor      = (*Driver)(nil)
)

// New checks the settings, and contacts nothing.
func New(s Settings, logger *zap.Logger) (*Driver, error) {
	closed, err := s.closedRanges()
	if err := errors.Join(err, s.validate()); err != nil {
		return nil, err
	}
	s.ACLDefaultPolicy = cmp.Or(s.ACLDefaultPolicy, policyDeny)
	s.Timeout = cmp.Or(s.Timeout, api.Duration(defaultTimeout))
	s.PollInterval = cmp.Or(s.PollInterval, api.Duration(defaultPollInterval))
	s.SettleTimeout = cmp.Or(s.SettleTimeout, api.Duration(defaultSettleTimeout))
	s.CacheTime = cmp.Or(s.CacheTime, api.Duration(defaultCacheTime))
	c, err := newClient(s)
	if err != nil {
		return nil, err
	}
	return &Driver{
		settings: s, closed: closed, logger: logger, client: c, translating: semaphore.NewWeighted(1),
		filtering: semaphore.NewWeighted(1), attached: map[number]attached{}, narrowed: map[number]bool{},
		members: members{scanning: semaphore.NewWeighted(1), byVNet: map[number]membership{}, maxAge: 30 * time.Duration(s.CacheTime)},
	}, nil
}

// Traits says that Netris's DHCP server picks addresses, that its ACLs keep no state, and that its SNAT does.
func (d *Driver) Traits() fabric.Traits {
	traits := fabric.Traits{
		Enforcement: fabric.Nowhere, Isolates: true, SiteAddresses: true, KeepsConnections: true,
		Bonds: d.settings.LinkAggregation, MultiSwitchLACP: d.settings.LinkAggregation, Tags: d.settings.VLANs.Last > 0,
	}
	if d.settings.ACLDefaultPolicy == policyDeny {
		traits.Enforcement = fabric.AtEdge
	}
	return traits
}

const namePrefix = "metalbus-"

func nameFor(id string) string { return namePrefix + id }

// stampIn gives "" for a name that nameFor did not make.
func stampIn(name string) string {
	if id, ok := strings.CutPrefix(name, namePrefix); ok && uuid.Validate(id) == nil {
		return id
	}
	return ""
}
