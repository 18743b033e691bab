package sim

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/internal/sim/hardware"
)

const maxCall = 8 << 20

type none = control.None

func (r *Rack) registerControl(mux *http.ServeMux) {
	answer(mux, control.Describe, func(none) (about control.Rack, _ error) {
		if r.Cabling != nil {
			about.ExecSocket = r.Cabling.ExecSocket()
		}
		return about, nil
	})
	answer(mux, control.Show, r.Show)
	answer(mux, control.Journal, func(none) ([]*hardware.Action, error) { return r.Journal(), nil })
	answer(mux, control.Segments, func(none) (map[int]bool, error) { return r.Segments(), nil })
	answer(mux, control.Audit, func(none) ([]fabric.Stamped, error) { return r.Audit(), nil })
	obey(mux, control.SetHealth, func(h control.Health) error { return r.SetHealth(h.Value, h.Hosts...) })
	obey(mux, control.SetPart, func(p control.Part) error { return r.SetPart(p.Host, p.Part, p.State) })
	obey(mux, control.Fail, func(f control.Fault) error { return r.Fail(f.Host, f.Fault) })
	obey(mux, control.Occupy, r.Occupy)
	answer(mux, control.Spreadsheet, func(none) (string, error) { return r.Spreadsheet() })
	obey(mux, control.SetPassword, func(p control.Password) error { return r.SetPassword(p.Host, p.Password) })
	obey(mux, control.PressPower, r.PressPower)
	obey(mux, control.EmptyIronic, func(none) error { return r.EmptyIronic() })

	obey(mux, control.EnsureNetwork, locked(r, r.hardware.EnsureNetwork))
	obey(mux, control.RemoveNetwork, locked(r, r.hardware.RemoveNetwork))
	obey(mux, control.EnsureSubnet, locked(r, r.hardware.EnsureSubnet))
	obey(mux, control.RemoveSubnet, locked(r, r.hardware.RemoveSubnet))
	obey(mux, control.EnsureTranslation, locked(r, r.hardware.EnsureTranslation))
	obey(mux, control.RemoveTranslation, locked(r, func(id string) error { r.hardware.RemoveTranslation(id); return nil }))
	obey(mux, control.Wire, locked(r, r.hardware.Wire))
	mux.HandleFunc("POST "+control.LeasesPath, r.streamLeases)
}

func answer[In, Out any](mux *http.ServeMux, call control.Call[In, Out], handle func(In) (Out, error)) {
	mux.HandleFunc("POST "+string(call), func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCall)).Decode(&in); err != nil {
			http.Error(w, "the call cannot be read: "+err.Error(), http.StatusBadRequest)
			return
		}
		switch out, err := handle(in); {
		case errors.Is(err, hardware.ErrNoMachine):
			http.Error(w, err.Error(), http.StatusNotFound)
		case err != nil:
			http.Error(w, err.Error(), http.StatusConflict)
		default:
			_ = json.NewEncoder(w).Encode(out) // it fails only if the client has gone
		}
	})
}

func obey[In any](mux *http.ServeMux, call control.Call[In, none], handle func(In) error) {
	answer(mux, call, func(in In) (none, error) { return none{}, handle(in) })
}

func locked[In any](r *Rack, change func(In) error) func(In) error {
	return func(in In) error { return r.db.Update(func() error { return change(in) }) }
}

func (r *Rack) streamLeases(w http.ResponseWriter, request *http.Request) {
	// The server notices that a client has gone only once the body is read.
	_ = json.NewDecoder(request.Body).Decode(&none{})
	var watch *hardware.LeaseWatch
	if err := r.db.Update(func() error { watch = r.hardware.WatchLeases(); return nil }); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	defer func() { _ = r.db.Update(func() error { watch.Stop(); return nil }) }()
	encoder := json.NewEncoder(w)
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-request.Context().Done():
			return
		case <-watch.Wake:
		}
		var changes []hardware.HostLeases
		r.db.View(func() { changes = watch.Take() })
		for _, change := range changes {
			if encoder.Encode(change) != nil {
				return
			}
		}
	}
}
