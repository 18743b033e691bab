package ironic

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// Ironic's validation passes any URL, and a rebuild cuts the power before it looks
// for the image. So a check is a rebuild that can do no harm: disable_power_off
// keeps the system running, and a partition image without a size is refused just
// after its URL was tried. The node ends in deploy failed, and the error tells which.
const (
	keepPowerPath = "/disable_power_off"
	imageTypePath = "/instance_info/image_type"
)

// check marks such a dry run. Done is true if the image was there.
type check struct {
	mark
	URL string `json:"url"`
	// Open is true while the node has the settings of the dry run.
	Open bool `json:"open,omitempty"`
}

func (c *check) open() bool { return c != nil && c.Open }

func (c *check) of(want backend.Deployment) bool {
	return c != nil && c.Number == want.Serial && c.URL == want.Image.URL
}

// CheckImage implements backend.Installer.
func (d *Driver) CheckImage(ctx context.Context, id string, owner api.Owner, want backend.Deployment) (err error) {
	defer backend.Measure(ctx, "check_image")(&err)
	n, s, err := d.readOwned(ctx, id, owner)
	if err != nil {
		return err
	}
	if !s.Check.open() || !s.Check.of(want) {
		if n, s, err = d.readForAction(ctx, id, owner); err != nil {
			return err
		}
		if n.moving() {
			return fmt.Errorf("node %s is in the state %s: %w", id, n.State, backend.ErrBusy)
		}
		if _, err := d.prepareDeploy(ctx, n, s, want); err != nil || s.Check.of(want) && s.Check.Done || !d.canDryRun(n, s) {
			return err
		}
		if err := n.maintenanceError(); err != nil {
			return err
		}
		s.Check = &check{mark: *n.mark(want.Serial), URL: want.Image.URL, Open: true}
		edits := append(n.replaceImage(want.Image), set(imageTypePath, "partition"), set(keepPowerPath, true), set("/protected", false))
		if !n.has(downloadSourcePath) || slices.Contains(s.Added, downloadSourcePath) {
			edits = append(edits, s.add(downloadSourcePath, "http")) // with local, Ironic misses the size first
		}
		if n, err = d.restamp(ctx, n, s, edits...); errors.Is(err, errForbidden) {
			return nil // the deploy will tell
		} else if err != nil {
			return err
		}
	}
	return d.dryRun(ctx, n, s, want.Image)
}

// canDryRun is true if there is a running system to spare, and the dry run is known to spare it.
func (d *Driver) canDryRun(n *node, s *stamp) bool {
	atRest := s.installed() && (s.Deploy.Done || s.Deploy.Failure != nil) && n.deployed()
	_, sized := n.InstanceInfo["root_gb"]
	return atRest && n.Power == powerStates[api.PowerOn] && !sized && !n.DisablePowerOff &&
		n.DeployInterface == "direct" && n.NetworkInterface == "noop" && d.edition.Load() == 0
}

func (d *Driver) dryRun(ctx context.Context, n *node, s *stamp, image api.Image) (err error) {
	var detail string
	// Someone may have put back what keeps the system running.
	if !n.left(&s.Check.mark) && n.DisablePowerOff && n.has(imageTypePath) {
		switch err := d.move(ctx, n.UUID, "rebuild"); {
		case errors.Is(err, errHopeless):
			detail = err.Error()
		case err != nil:
			return err
		}
		if n, s, err = d.readOwned(ctx, n.UUID, s.Owner); err != nil {
			return err
		}
	}
	if n.moving() || !s.Check.open() {
		return fmt.Errorf("node %s is looking for the image: %w", n.UUID, backend.ErrBusy)
	}
	if detail == "" {
		detail = d.errorText(ctx, n)
	}
	f := ExplainDeploy(image, detail)
	f.Untouched = true
	s.Check.Done = f.Blame != backend.BlameImage
	if _, err := d.closeCheck(ctx, n, s); err != nil || s.Check.Done {
		return err
	}
	return f
}

func (d *Driver) closeCheck(ctx context.Context, n *node, s *stamp) (*node, error) {
	s.Check.Open = false
	edits := []edit{set(keepPowerPath, false), set("/protected", n.State == stateActive)}
	if n.has(imageTypePath) {
		edits = append(edits, remove(imageTypePath))
	}
	return d.restamp(ctx, n, s, edits...)
}

// readForAction is readOwned that first ends a dry run which was left open.
func (d *Driver) readForAction(ctx context.Context, id string, owner api.Owner) (*node, *stamp, error) {
	n, s, err := d.readOwned(ctx, id, owner)
	if err == nil && s.Check.open() {
		n, err = d.closeCheck(ctx, n, s)
	}
	return n, s, err
}
