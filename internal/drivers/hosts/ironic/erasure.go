package ironic

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

const consentSetting = "backend.settings.accept.unprovenWipe"

// fullErase runs in a manual cleaning whatever its priority is.
var fullErase = CleanStep{Interface: "deploy", Step: "erase_devices"}

// stepsOfWipe are those of the manual cleaning. With none, Ironic's automated cleaning is the wipe.
func (d *Driver) stepsOfWipe() []CleanStep {
	if d.accept.UnprovenWipe || slices.Contains(stepNames(d.cleanSteps), fullErase.name()) {
		return d.cleanSteps
	}
	return append([]CleanStep{fullErase}, d.cleanSteps...)
}

func stepNames(steps []CleanStep) (names []string) {
	for _, step := range steps {
		names = append(names, step.name())
	}
	return names
}

// unerasable says why a full erase would not reach every disk of the node, if that is so.
func (n *node) unerasable() string {
	switch {
	case n.fake():
		return "the deploy interface is fake"
	case filled(n.Properties["skip_block_devices"]):
		return "skip_block_devices is set"
	}
	return ""
}

// judgeCleaning records the evidence for a node that has left manageable and is back.
func (d *Driver) judgeCleaning(ctx context.Context, n *node, s *stamp) error {
	m := s.Wipe
	history, err := d.history(ctx, n)
	if err != nil {
		return err
	}
	marked, _ := time.Parse(time.RFC3339, m.Since) // without it, any entry counts
	since := func(text string) bool {
		return slices.ContainsFunc(history, func(e historyEntry) bool { return !e.At.Before(marked) && strings.HasPrefix(e.Event, text) })
	}
	// Only an Ironic that writes its steps into the history can be asked for the entry.
	// It may have stopped since, so a second attempt does without.
	recordsSteps := !m.Again && slices.ContainsFunc(history, func(e historyEntry) bool { return strings.Contains(e.Event, " with steps=") })
	ended := since("Manual Cleaning completed successfully") || !recordsSteps && n.LastError == "" && len(n.Internal.CleanSteps) == 0
	erases := slices.Contains(m.Steps, fullErase.name())
	overwrites := n.Internal.Passes == nil || *n.Internal.Passes > 0 || n.Internal.Zeroes == nil || *n.Internal.Zeroes

	const noWorker = "No free conductor workers"
	switch {
	case !ended && (n.LastError == "" && since(noWorker) || strings.HasPrefix(n.LastError, noWorker)):
		return d.markWipe(ctx, n, s, m.Number) // Ironic has taken the start back
	case !ended || erases && n.Internal.Cleaned == m.Agent:
		return d.giveUpWipe(ctx, n, s, m.Number, "the node is manageable again, but nothing shows that its cleaning ended well")
	case erases && !overwrites && !d.accept.UnprovenWipe:
		return d.giveUpWipe(ctx, n, s, m.Number, "Ironic is set to overwrite nothing: turn on [deploy] shred_final_overwrite_with_zeros")
	}
	m.Erased = &api.Erasure{Steps: m.Steps, Unproven: !erases || !overwrites || n.unerasable() != ""}
	if !m.Erased.Unproven {
		disks, err := d.disks(ctx, n)
		if err != nil {
			return err
		}
		for _, disk := range disks {
			m.Erased.Disks = append(m.Erased.Disks, disk.String())
		}
	}
	_, err = d.restamp(ctx, n, s)
	return err
}
