//go:build linux

package linux

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Wire implements fabric.Ports.
func (d *Driver) Wire(ctx context.Context, w fabric.Wiring) error {
	return d.call(ctx, "wire host "+cmp.Or(w.Host, w.HostID), func() error {
		if err := d.settings.checkWiring(w); err != nil {
			return err
		}
		for _, step := range []func(context.Context, fabric.Wiring) error{d.leave, d.prepare, d.join} {
			if err := step(ctx, w); err != nil {
				d.refresh(w)
				return err
			}
		}
		return nil
	})
}

// refresh renews the filter and the lease of each port that is attached already,
// so that neither waits for a switch that cannot be managed.
func (d *Driver) refresh(w fabric.Wiring) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, p := range w.Links {
		if p.Untagged() != nil && slices.Contains(d.hosts[digest(w.HostID)], d.attachmentOf(w, p)) {
			_ = d.attach(w, i) // the call has failed anyway, and is repeated
		}
	}
}

// Keep implements fabric.Keeper.
func (d *Driver) Keep(ctx context.Context, w fabric.Wiring) error {
	return d.call(ctx, "keep the leases of host "+w.Host, func() error {
		if err := d.settings.checkWiring(w); err != nil {
			return err
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		for i, p := range w.Links {
			if p.Untagged() == nil || !slices.Contains(d.hosts[digest(w.HostID)], d.attachmentOf(w, p)) {
				continue
			}
			n, bridge, err := d.bridgeOf(p.Untagged().Subnet)
			if err == nil {
				err = d.ensureDHCP(n, p.Untagged().Subnet, bridge)
			}
			if err != nil {
				return err
			}
			n.reserve(d.attachmentOf(w, p), w, i)
		}
		return nil
	})
}

func joins(p fabric.Link) bool { return p.Untagged() != nil || p.OnProvisioning }

// leave takes every port off where it does not belong. One that fails does not
// keep the others from leaving.
func (d *Driver) leave(ctx context.Context, w fabric.Wiring) error {
	var problems []error
	var wanted []attachment
	for _, p := range w.Links {
		var err error
		switch {
		case p.SwitchPort != "":
			err = d.panel.leave(ctx, w.HostID, p)
		case joins(p) || p.Provisioning:
			err = errors.New("the back end does not say where its cable ends: set the port's local_link_connection")
		} // Any other port counts as having no cable.
		problems = append(problems, failed("interface "+p.Name, err))
		if p.Untagged() != nil {
			wanted = append(wanted, d.attachmentOf(w, p))
		}
	}

	d.mu.Lock()
	held := d.hosts[digest(w.HostID)]
	d.mu.Unlock()
	// The back end's list of ports may have changed since the host was attached.
	if slices.ContainsFunc(held, func(a attachment) bool {
		return !slices.ContainsFunc(w.Links, func(p fabric.Link) bool { return d.settings.place(p) == a.place })
	}) {
		if err := d.panel.sweep(ctx, w); err != nil {
			return errors.Join(append(problems, err)...)
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for _, a := range d.hosts[digest(w.HostID)] {
		if !slices.Contains(wanted, a) {
			problems = append(problems, d.detach(a))
		}
	}
	return errors.Join(problems...)
}

// prepare readies the gateway for every attachment: subnet, filter and lease.
func (d *Driver) prepare(ctx context.Context, w fabric.Wiring) error {
	for i, p := range w.Links {
		if p.Untagged() == nil {
			continue
		}
		err := d.ensureSubnet(ctx, p.Untagged().Subnet)
		if err == nil {
			err = d.locked(func() error { return d.attach(w, i) })
		}
		if err != nil {
			return failed("interface "+p.Name, err)
		}
	}
	return nil
}

func (d *Driver) join(ctx context.Context, w fabric.Wiring) error {
	for _, p := range w.Links {
		if !joins(p) {
			continue
		}
		if err := d.panel.join(ctx, w.HostID, p); err != nil {
			return failed("interface "+p.Name, err)
		}
	}
	return nil
}
