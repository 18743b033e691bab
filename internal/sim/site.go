package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/enrol"
)

// managerName is the same with and without packets, so that network classes
// and manifests hold for both.
const managerName = "linux"

const defaultCallbackTimeout = 10 * time.Second

func (r *Rack) cable(ctx context.Context, o Options) (err error) {
	if !o.Packets {
		return nil
	}
	if o.Dir == "" {
		return errors.New("a simulated rack with packets needs a folder")
	}
	kind := cabling.Switch(o.Switch)
	if o.Switch == "bridge" {
		kind = cabling.Bridges
	}
	r.Cabling, err = cabling.Build(ctx, cabling.Options{Dir: filepath.Join(o.Dir, "cabling"), Hosts: r.cables(), Switch: kind, Logger: o.Logger})
	if err != nil {
		return err
	}
	r.hardware.Cables = r.Cabling
	return r.hardware.Resume()
}

// describe fills in the configuration that services need to use the rack.
func (r *Rack) describe(o Options) {
	type object = map[string]any
	driver := func(name string, settings object) config.Driver {
		encoded, _ := json.Marshal(settings) // it holds only strings and booleans
		return config.Driver{Driver: name, Settings: encoded}
	}
	r.Backend = driver("ironic", object{
		"url":             cmp.Or(o.IronicURL, r.URL),
		"nodes":           object{"extra": object{enrol.RackKey: r.nodes.ID.String()}},
		"nameSuffix":      r.nodes.Suffix(),
		"callbackTimeout": cmp.Or(o.CallbackTimeout, defaultCallbackTimeout).String(),
		// A real Ironic has no agent on these hosts, and so erases nothing.
		"accept": object{"unprovenWipe": o.IronicURL != ""},
	})
	r.Manager = config.NetworkManager{
		Name: managerName, Description: "The simulated rack, without packets", Driver: driver("simnet", object{"url": r.URL}),
	}
	if r.Cabling != nil {
		r.Manager.Description = "The simulated rack's gateway"
		r.Manager.Driver = config.Driver{Driver: "linux", Settings: r.Cabling.ManagerSettings()}
	}
}

// Cables gives each host with its ports, and where their cables end.
func (r *Rack) Cables() (hosts []cabling.Host) {
	r.db.View(func() { hosts = r.cables() })
	return hosts
}

// cables needs the store's lock.
func (r *Rack) cables() (hosts []cabling.Host) {
	for _, m := range r.hardware.Machines() {
		host := cabling.Host{Name: m.Name}
		for _, p := range m.Ports {
			host.Ports = append(host.Ports, cabling.Port{Name: p.Name, MAC: p.MAC, SwitchPort: p.SwitchPort})
		}
		hosts = append(hosts, host)
	}
	return hosts
}
