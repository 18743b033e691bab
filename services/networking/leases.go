package networking

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

var errStaleLease = errors.New("the host has been handed over since")

// catchUpLimit is shorter than a DHCP client's patience.
const catchUpLimit = 2 * time.Second

// recordLease stores a lease that was taken on a tenant's subnet, with the boot
// that it is a sign of. A renewal writes nothing.
func (s *networking) recordLease(ctx context.Context, lease fabric.Lease) error {
	mac, err := net.ParseMAC(lease.MAC)
	if err != nil {
		return fmt.Errorf("record a lease: %w", err)
	}
	lease.MAC, lease.Mark = mac.String(), ""
	if mode, err := s.modeOf(lease); err != nil || mode != api.WiringAttached {
		return err
	}
	var awaited bool
	lease.Boot, awaited = s.bootOf(ctx, lease.Handover.Host)
	key := records.LeaseKey(lease.MAC)
	// A running host must keep its address while the log cannot be reached.
	if !isNews(lease, s.leases.Get(key), awaited) {
		return nil
	}
	err = s.leases.Update(ctx, key, func(*fabric.Lease) (*fabric.Lease, error) {
		_, err := s.modeOf(lease)
		return &lease, err
	})
	if err != nil {
		return err
	}
	// A detach may have cleared the host's leases just before this one was stored.
	if _, err := s.modeOf(lease); err != nil {
		return errors.Join(err, s.dropLease(ctx, key))
	}
	return nil
}

// isNews reports whether a lease is worth a write. In one boot a port has two at
// most: its firmware's, and its system's.
func isNews(lease fabric.Lease, known *fabric.Lease, awaited bool) bool {
	if known == nil || known.Handover != lease.Handover || known.Address != lease.Address {
		return true
	}
	return awaited && known.Boot != lease.Boot || known.Firmware && !lease.Firmware
}

// bootOf gives the boot of the host's instance, and whether a sign of life is
// awaited in it. It reads the log itself, since a system asks only once.
func (s *networking) bootOf(ctx context.Context, host string) (serial int64, awaited bool) {
	if i := s.instanceOn(host); i != nil && s.Log.Live() {
		ctx, cancel := context.WithTimeout(ctx, catchUpLimit)
		defer cancel()
		_, _ = s.Log.Read(ctx, resource.KeyOf(i)) // without the log, the view is all there is
	}
	if i := s.instanceOn(host); i != nil && i.Status.Boot != nil {
		return i.Status.Boot.Serial, resource.AwaitsLife(i)
	}
	return 0, false
}

// modeOf gives the mode of the lease's hand-over, if that is still the current one.
func (s *networking) modeOf(lease fabric.Lease) (api.WiringMode, error) {
	if h, ok := eventlog.Get[*api.Host](s.Log, api.Fleet, lease.Handover.Host); ok {
		if asked := askedOf(h); asked.Epoch == lease.Handover.Epoch {
			return asked.Mode, nil
		}
	}
	return "", errStaleLease
}

func (s *networking) noStaleLeases(h *api.Host) bool {
	return !slices.ContainsFunc(h.Status.Interfaces, func(port api.Interface) bool { return s.stale(s.leases.Get(records.LeaseKey(port.MAC))) })
}

func (s *networking) dropStaleLeases(ctx context.Context, h *api.Host) error {
	for _, port := range h.Status.Interfaces {
		if key := records.LeaseKey(port.MAC); s.stale(s.leases.Get(key)) {
			if err := s.dropLease(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropReplacedLeases follows a change of network card, after which no hand-over
// would find the old card's lease.
func (s *networking) dropReplacedLeases(ctx context.Context, was, now []api.AttachmentStatus) error {
	for slot, a := range was[:min(len(was), len(now))] {
		if a.MAC == "" || a.MAC == now[slot].MAC {
			continue
		}
		err := s.leases.Update(ctx, records.LeaseKey(a.MAC), func(lease *fabric.Lease) (*fabric.Lease, error) {
			if lease == nil || !s.hasPort(lease.Handover.Host, a.MAC) {
				return nil, nil
			}
			return lease, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *networking) hasPort(host, mac string) bool {
	h, ok := eventlog.Get[*api.Host](s.Log, api.Fleet, host)
	return ok && slices.ContainsFunc(h.Status.Interfaces, func(port api.Interface) bool { return port.MAC == mac })
}

func (s *networking) stale(lease *fabric.Lease) bool {
	if lease == nil {
		return false
	}
	_, err := s.modeOf(*lease)
	return err != nil
}

func (s *networking) dropLease(ctx context.Context, key string) error {
	return s.leases.Update(ctx, key, func(lease *fabric.Lease) (*fabric.Lease, error) {
		if s.stale(lease) {
			return nil, nil
		}
		return lease, nil
	})
}

// oldLeases marks what a site's DHCP server has for a host that is still off.
func (s *networking) oldLeases(ctx context.Context, h *api.Host, m *fabric.Manager) (map[string][]string, error) {
	reader, ok := m.Driver.(fabric.LeaseReader)
	if !ok {
		return nil, nil
	}
	marks := map[string][]string{}
	err := s.calls.Once(ctx, func(ctx context.Context) error {
		leases, err := reader.Leases(ctx)
		for _, lease := range leases {
			mac, _ := net.ParseMAC(lease.MAC)
			for _, port := range h.Status.Interfaces {
				if port.MAC == mac.String() {
					marks[port.MAC] = append(marks[port.MAC], lease.Mark)
				}
			}
		}
		return err
	})
	return marks, managerFailed(err, "read the leases")
}
