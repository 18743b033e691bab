//go:build linux

package linux

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Wire implements fabric.Ports.
func (d *Driver) Wire(ctx context.Context, w fabric.Wiring) error {
	return d.call(ctx, "wire host "+cmp.Or(w.Host, w.HostID), func() error {
		if err := checkWiring(w); err != nil {
			return err
		}
		check := func(_ context.Context, w fabric.Wiring) error { return d.panel.check(w) }
		for _, step := range []func(context.Context, fabric.Wiring) error{check, d.leave, d.prepare, d.panel.join} {
			if err := step(ctx, w); err != nil {
				d.refresh(w)
				return err
			}
		}
		return nil
	})
}

// refresh renews the filter and the leases of each attachment that has been made
// already, so that neither waits for a switch, or for a cable's record to be corrected.
func (d *Driver) refresh(w fabric.Wiring) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for l, want := range w.Attachments() {
		a := d.attachmentOf(w, l, want)
		for _, held := range d.hosts[a.host] {
			if a.places = held.places; a == held {
				_ = d.attach(a, w, want) // the call has failed anyway, and is repeated
			}
		}
	}
}

// Keep implements fabric.Keeper. It serves names too.
func (d *Driver) Keep(ctx context.Context, w fabric.Wiring) error {
	return d.call(ctx, "keep the leases of host "+w.Host, func() error {
		if err := checkWiring(w); err != nil {
			return err
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		for l, want := range w.Attachments() {
			a := d.attachmentOf(w, l, want)
			if !d.holds(a) {
				continue
			}
			n, bridge, err := d.bridgeOf(want.Subnet)
			if err == nil {
				err = d.ensureServices(n, want.Subnet, bridge)
			}
			if err != nil {
				return err
			}
			n.reserve(a, w, want)
		}
		return nil
	})
}

// leave takes every link off where it does not belong, and leaves its other
// attachments alone. One that fails does not keep the others from leaving.
func (d *Driver) leave(ctx context.Context, w fabric.Wiring) error {
	err := d.panel.leave(ctx, w)
	var places []string
	for _, l := range w.Links {
		places = append(places, d.settings.places(l)...)
	}
	unlisted := func(place string) bool { return !slices.Contains(places, place) }
	d.mu.Lock()
	held := d.hosts[digest(w.HostID)]
	d.mu.Unlock()
	// The back end's list of ports may have changed since the host was attached.
	if slices.ContainsFunc(held, func(a attachment) bool { return slices.ContainsFunc(strings.Split(a.places, ","), unlisted) }) {
		if failure := d.panel.sweep(ctx, w); failure != nil {
			return errors.Join(err, failure)
		}
	}

	var wanted []attachment
	for l, want := range w.Attachments() {
		wanted = append(wanted, d.attachmentOf(w, l, want))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, a := range d.hosts[digest(w.HostID)] {
		if !slices.Contains(wanted, a) {
			err = errors.Join(err, d.detach(a))
		}
	}
	return err
}

// prepare readies the gateway for every attachment: subnet, filter, leases and name.
func (d *Driver) prepare(ctx context.Context, w fabric.Wiring) error {
	for l, want := range w.Attachments() {
		err := d.ensureSubnet(ctx, want.Subnet)
		if err == nil {
			err = d.locked(func() error { return d.attach(d.attachmentOf(w, l, want), w, want) })
		}
		if err != nil {
			return failed("interface "+l.Name, err)
		}
	}
	return nil
}
