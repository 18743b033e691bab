package networking

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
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

// recordLease stores a lease that a probe has just shown. Probes are repeated while a sign
// of life is awaited, so one needs no second look if the instance could not be read.
func (s *networking) recordLease(ctx context.Context, lease fabric.Lease) error {
	i, _ := s.readInstanceOn(ctx, lease.Handover.Host)
	return s.storeLease(ctx, lease, i)
}

// storeLease stores a lease that was taken on a tenant's subnet, as a sign of the
// latest boot of i, which may be nil. A renewal writes nothing.
func (s *networking) storeLease(ctx context.Context, lease fabric.Lease, i *api.Instance) error {
	mac, err := net.ParseMAC(lease.MAC)
	if err != nil {
		return fmt.Errorf("record a lease: %w", err)
	}
	lease.MAC, lease.Mark = mac.String(), ""
	if mode, err := s.modeOf(lease); err != nil || mode != api.WiringAttached {
		return err
	}
	var awaited bool
	if i != nil && i.Status.Boot != nil {
		lease.Boot, awaited = i.Status.Boot.Serial, resource.AwaitsLife(i)
	}
	key, current := leaseKeyOf(lease, i)
	if !current {
		return nil
	}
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

// leaseKeyOf tells by its address which of a link's attachments a lease is of. current is
// false for one of an attachment that is just being taken off the link.
func leaseKeyOf(lease fabric.Lease, i *api.Instance) (key string, current bool) {
	key = records.LeaseKey(lease.MAC)
	if i == nil {
		return key, true
	}
	for _, a := range i.Status.NetworkAttachments {
		if a.MAC == lease.MAC && a.ReservedAddress == lease.Address {
			return records.AttachmentLeaseKey(a), true
		}
	}
	w := i.Status.Wiring
	return key, w == nil || w.Handover != lease.Handover || w.Generation == i.Metadata.Generation
}

// isNews reports whether a lease is worth a write. In one boot a port has two at
// most: its firmware's, and its system's.
func isNews(lease fabric.Lease, known *fabric.Lease, awaited bool) bool {
	if known == nil || known.Handover != lease.Handover || known.Address != lease.Address {
		return true
	}
	return awaited && known.Boot != lease.Boot || known.Firmware && !lease.Firmware
}

// readInstanceOn asks the log itself, since the view may lack the latest boot. sure is
// false if that failed, and the view is all there is.
func (s *networking) readInstanceOn(ctx context.Context, host string) (_ *api.Instance, sure bool) {
	sure = s.Log.Live()
	if i := s.instanceOn(host); i != nil && sure {
		ctx, cancel := context.WithTimeout(ctx, catchUpLimit)
		defer cancel()
		_, err := s.Log.Read(ctx, resource.KeyOf(i))
		sure = err == nil
	}
	return s.instanceOn(host), sure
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

// leaseKeys has the keys of the recorded leases, by host.
type leaseKeys struct {
	mu     sync.Mutex
	byHost map[string][]string
}

func (k *leaseKeys) update(key string, old, now *fabric.Lease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byHost == nil {
		k.byHost = map[string][]string{}
	}
	if old != nil {
		host := old.Handover.Host
		if k.byHost[host] = slices.DeleteFunc(k.byHost[host], func(other string) bool { return other == key }); len(k.byHost[host]) == 0 {
			delete(k.byHost, host)
		}
	}
	if now != nil {
		k.byHost[now.Handover.Host] = append(k.byHost[now.Handover.Host], key)
	}
}

func (k *leaseKeys) of(host string) []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.byHost[host])
}

func (s *networking) staleLeases(h *api.Host) []string {
	return slices.DeleteFunc(s.leaseKeys.of(nameOf(h)), func(key string) bool { return !s.stale(s.leases.Get(key)) })
}

func (s *networking) noStaleLeases(h *api.Host) bool { return len(s.staleLeases(h)) == 0 }

func (s *networking) dropStaleLeases(ctx context.Context, h *api.Host) error {
	for _, key := range s.staleLeases(h) {
		if err := s.dropLease(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// dropLeasesOfRemoved follows a change of attachments or of a network card, which is no hand-over.
func (s *networking) dropLeasesOfRemoved(ctx context.Context, i *api.Instance, was []api.AttachmentStatus) error {
	for _, a := range was {
		key := records.AttachmentLeaseKey(a)
		stays := slices.ContainsFunc(i.Status.NetworkAttachments, func(now api.AttachmentStatus) bool {
			return records.AttachmentLeaseKey(now) == key && now.Subnet == a.Subnet && now.ReservedAddress == a.ReservedAddress
		})
		if stays || a.MAC == "" || i.Status.Wiring == nil {
			continue
		}
		err := s.leases.Update(ctx, key, func(lease *fabric.Lease) (*fabric.Lease, error) {
			if lease != nil && lease.Handover != i.Status.Wiring.Handover {
				return lease, nil
			}
			return nil, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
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
