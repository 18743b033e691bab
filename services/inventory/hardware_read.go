package inventory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/redfish"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// resultPatience is how long a back end may fail to give a result before the operator is told.
	resultPatience = time.Minute
	bmcReadTimeout = 3 * time.Minute
	// bmcRetryPause is long, since a BMC locks an account after a few wrong passwords.
	bmcRetryPause = 15 * time.Minute
)

// inspectionRead also notices an inspection that someone else has run in the back end.
func (k *hardwareKeeper) inspectionRead(h *api.Host) bool {
	news := h.Status.InspectedAt.After(k.known(h).InspectedAt) && k.failedAt(h, h.Status.InspectedAt.UnixNano()).IsZero()
	return !news && !resource.HardwareUnchecked(h)
}

// readInspection answers an inspection in the same event as the hold that it may
// bring, so that no instance can come between the two.
func (k *hardwareKeeper) readInspection(ctx context.Context, h *api.Host) reconcile.Result {
	select {
	case k.reading <- struct{}{}:
	case <-ctx.Done():
		return reconcile.Error(ctx.Err())
	}
	parts, at, err := backend.Hardware(ctx, k.Hosts, h.Status.ExternalID)
	<-k.reading
	switch ours := resource.HardwareUnchecked(h); {
	case errors.Is(err, backend.ErrNoHardware), errors.Is(err, backend.ErrNotFound) && !ours:
		k.failed.Store(h.Metadata.Name, failedReading{h.Status.InspectedAt.UnixNano(), time.Now()})
		if ours {
			setUnreadable(h, "it was inspected, but the back end keeps no result, so a change of its hardware would go unnoticed")
		}
	case err != nil && ours && time.Since(resource.InspectionOf(h).FinishedAt) > resultPatience:
		const message = "the back end does not give the result of its inspection, so it gets no instance; inventory's log has the answer"
		setUnreadable(h, message)
		return reconcile.Retry(err, resource.ReasonBackendError, message)
	case err != nil:
		return reconcile.Error(fmt.Errorf("read the inspection's result: %w", err))
	default:
		// The back end forgets the time while it inspects again, and after a failure.
		at = cmp.Or(later(at, h.Status.InspectedAt), resource.InspectionOf(h).FinishedAt)
		if err := k.record(ctx, h, func(hw *api.HardwareStatus) { noteInspection(hw, parts, at, h.Status.Interfaces) }); err != nil {
			return reconcile.Error(err)
		}
		setUnreadable(h, "")
	}
	setCheck(h, func(check *api.HardwareCheck) { check.Inspection = resource.InspectionOf(h).Serial })
	return k.compare(ctx, h)
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// noteInspection keeps the parts that are expected for as long as those found differ.
func noteInspection(hw *api.HardwareStatus, found api.Parts, at time.Time, ports []api.Interface) {
	expected := hw.Expected
	if expected == nil && !hw.InspectedAt.IsZero() {
		expected = new(hw.Parts)
	}
	hw.Expected, hw.Changes = nil, nil
	if expected != nil {
		if hw.Changes = differences(expected, &found); len(hw.Changes) > 0 {
			hw.Expected = expected
		}
	}
	// A switch speaks every 30 s, and one inspection can miss it. A port that has
	// its cable from LLDP must not lose it then, or networking would leave it where it is.
	found.NICs = slices.Clone(found.NICs)
	for i, nic := range found.NICs {
		if nic.Neighbour.SwitchPort == "" && slices.ContainsFunc(ports, func(p api.Interface) bool { return p.MAC == nic.MAC && p.FromLLDP }) {
			found.NICs[i].Neighbour = resource.NeighbourOf(nic.MAC, hw.NICs)
		}
	}
	hw.Parts, hw.InspectedAt = found, at
}

// bmcRead is true unless the host runs a system, which an inspection would stop,
// and is new, has been repaired or is asked to be inspected.
func (k *hardwareKeeper) bmcRead(h *api.Host) bool {
	running := h.Status.Owner != nil && !resource.Recovering(h) && h.Status.Wipe == "" || h.Status.Stage == api.StageToAdopt
	if !running || h.Spec.BMC == nil {
		return true
	}
	if address, _ := resource.ParseBMCAddress(h.Spec.BMC.Address); address.IPMI {
		return true
	}
	hw, last := k.known(h), resource.InspectionOf(h)
	repaired := h.Status.MaintainedAt.After(later(hw.ReadAt, last.FinishedAt))
	return hw.HostUID != "" && !repaired && h.Spec.InspectTrigger <= max(last.Trigger, hw.ReadTrigger)
}

func (k *hardwareKeeper) readBMC(ctx context.Context, h *api.Host) reconcile.Result {
	bmc, err := k.BMCOf(ctx, k.hosts.Reader(h), h)
	attempt := sha256.Sum256(fmt.Appendf(nil, "%d %q %q", h.Metadata.Generation, bmc.Username, bmc.Password))
	if left := bmcRetryPause - time.Since(k.failedAt(h, attempt)); left > 0 && resource.HardwareCheckOf(h).Unreadable != nil {
		return reconcile.Pause().After(left)
	}
	var parts api.Parts
	if err == nil {
		parts, err = partsByBMC(ctx, bmc)
	}
	if err != nil {
		k.failed.Store(h.Metadata.Name, failedReading{attempt, time.Now()})
		setUnreadable(h, "its hardware cannot be read through its BMC: "+err.Error())
		return reconcile.Pause().After(bmcRetryPause)
	}
	if err := k.record(ctx, h, func(hw *api.HardwareStatus) {
		noteReading(hw, parts)
		// Another machine's clock has set maintainedAt.
		hw.ReadAt, hw.ReadTrigger = later(resource.Now(), h.Status.MaintainedAt), h.Spec.InspectTrigger
	}); err != nil {
		return reconcile.Error(err)
	}
	return k.compare(ctx, h)
}

func partsByBMC(ctx context.Context, bmc backend.BMC) (api.Parts, error) {
	ctx, cancel := context.WithTimeout(ctx, bmcReadTimeout)
	defer cancel()
	client, err := redfish.Open(ctx, bmc)
	if err != nil {
		return api.Parts{}, err
	}
	defer client.Close()
	return client.Parts()
}

// noteReading shows what the BMC tells, and keeps the rest. A BMC sees drives where
// the agent sees volumes, so its word is never compared with an inspection's.
func noteReading(hw *api.HardwareStatus, read api.Parts) {
	if hw.Expected == nil && !hw.InspectedAt.IsZero() {
		hw.Expected = new(hw.Parts)
	}
	hw.System, hw.Memory, hw.Firmware = cmp.Or(read.System, hw.System), cmp.Or(read.Memory, hw.Memory), cmp.Or(read.Firmware, hw.Firmware)
	if read.CPUs.Architecture = cmp.Or(read.CPUs.Architecture, hw.CPUs.Architecture); read.CPUs.Count > 0 {
		hw.CPUs = read.CPUs
	}
	if len(read.Disks) > 0 {
		hw.Disks = read.Disks
	}
	// An inspection tells more of these: the cards' ids, and the ports' neighbours.
	if len(read.Accelerators) > 0 && len(read.Accelerators) != len(hw.Accelerators) {
		hw.Accelerators = read.Accelerators
	}
	if hw.InspectedAt.IsZero() {
		hw.NICs = read.NICs
	}
}
