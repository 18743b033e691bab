// Package redfish is the simulated machines' BMC: power, boot device, parts and health.
package redfish

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/store"
)

const (
	root      = "/redfish/v1"
	resetPath = "/Actions/ComputerSystem.Reset"
	maxBody   = 64 << 10
)

type object = map[string]any

var (
	resetTypes = []string{"On", "ForceOn", "ForceOff", "GracefulShutdown", "ForceRestart", "GracefulRestart"}
	// bootSettings gives each setting's values, the default first.
	bootSettings = map[string][]string{
		"BootSourceOverrideEnabled": {"Disabled", "Once", "Continuous"},
		"BootSourceOverrideMode":    {"UEFI", "Legacy"},
		"BootSourceOverrideTarget":  {"None", "Pxe", "Hdd", "Cd"},
	}
	errBadRequest = errors.New("the request has a property or value that is not allowed")
	errNoResource = errors.New("there is no such resource")
)

// SystemPath is where a host's ComputerSystem is.
func SystemPath(host string) string { return root + "/Systems/" + host }

// BMC serves every machine as one system of a Redfish service. Any credentials pass.
type BMC struct {
	DB   *store.DB
	Rack *hardware.Rack
}

// Register adds the service to mux.
func (b BMC) Register(mux *http.ServeMux) {
	for _, end := range []string{"", "/{$}"} {
		mux.HandleFunc("GET "+root+end, serviceRoot)
		mux.HandleFunc("GET "+root+"/Systems"+end, b.systems)
		mux.HandleFunc("GET "+SystemPath("{host}")+end, b.onSystem(describe))
		mux.HandleFunc("PATCH "+SystemPath("{host}")+end, b.onSystem(setBoot))
		mux.HandleFunc("POST "+SystemPath("{host}")+resetPath+end, b.onSystem(b.reset))
		mux.HandleFunc("GET "+chassisPath("{host}")+end, b.onSystem(describePart))
	}
	mux.HandleFunc("GET "+SystemPath("{host}")+"/{part...}", b.onSystem(describePart))
	mux.HandleFunc("GET "+chassisPath("{host}")+"/{part...}", b.onSystem(describePart))
}

func serviceRoot(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, object{
		"@odata.id": root, "Id": "RootService", "Name": "Simulated rack", "RedfishVersion": "1.6.0",
		"Systems": object{"@odata.id": root + "/Systems"},
	})
}

func (b BMC) systems(w http.ResponseWriter, _ *http.Request) {
	var members []object
	b.DB.View(func() {
		for _, m := range b.Rack.Machines() {
			members = append(members, object{"@odata.id": SystemPath(m.Name)})
		}
	})
	reply(w, http.StatusOK, object{"@odata.id": root + "/Systems", "Name": "Systems", "Members": members, "Members@odata.count": len(members)})
}

// request is the body of a reset or of a PATCH.
type request struct {
	ResetType string
	Boot      map[string]string
	path      string
}

func (b BMC) onSystem(handle func(*hardware.Machine, request) (object, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := request{path: r.URL.Path}
		if r.Method != http.MethodGet && json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&body) != nil {
			replyError(w, errBadRequest)
			return
		}
		var answer object
		err := b.DB.Update(func() error {
			m, err := b.Rack.Machine(r.PathValue("host"))
			if err != nil {
				return err
			}
			if m.BMCLost {
				return hardware.ErrBMCLost
			}
			answer, err = handle(m, body)
			return err
		})
		switch {
		case err != nil:
			replyError(w, err)
		case answer == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			reply(w, http.StatusOK, answer)
		}
	}
}

func describe(m *hardware.Machine, _ request) (object, error) {
	status := object{"State": "Enabled", "Health": nil}
	if m.Health != "" {
		status["Health"] = m.Health
	}
	boot := object{"BootSourceOverrideTarget@Redfish.AllowableValues": bootSettings["BootSourceOverrideTarget"]}
	for key, values := range bootSettings {
		if boot[key] = values[0]; m.BootOverride[key] != "" {
			boot[key] = m.BootOverride[key]
		}
	}
	system := summary(m)
	maps.Copy(system, object{
		"@odata.id": SystemPath(m.Name), "Id": m.Name, "Name": m.Name,
		"PowerState": m.Power(), "Status": status, "Boot": boot,
		"Links": object{"ManagedBy": []object{}, "Chassis": []object{link(chassisPath(m.Name))}},
		"Actions": object{"#ComputerSystem.Reset": object{
			"target": SystemPath(m.Name) + resetPath, "ResetType@Redfish.AllowableValues": resetTypes,
		}},
	})
	return system, nil
}

func setBoot(m *hardware.Machine, r request) (object, error) {
	if len(r.Boot) == 0 {
		return nil, errBadRequest
	}
	settings := map[string]string{}
	maps.Copy(settings, m.BootOverride)
	for key, value := range r.Boot {
		if !slices.Contains(bootSettings[key], value) {
			return nil, errBadRequest
		}
		settings[key] = value
	}
	m.OverrideBoot(settings)
	return nil, nil
}

func (b BMC) reset(m *hardware.Machine, r request) (object, error) {
	next := hardware.System
	switch r.ResetType {
	case "ForceRestart", "GracefulRestart":
	case "GracefulShutdown":
		defer b.Rack.Changed(m)
		return nil, m.Shutdown(hardware.Actor{})
	case "ForceOff":
		next = ""
	case "On", "ForceOn":
		if m.Running != "" {
			return nil, nil
		}
	default:
		return nil, errBadRequest
	}
	defer b.Rack.Changed(m)
	return nil, m.Run(hardware.Actor{}, next)
}

func replyError(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, hardware.ErrNoMachine), errors.Is(err, errNoResource):
		status = http.StatusNotFound
	// Ironic would retry silence or a 5xx, and hold up its polls of other hosts.
	case errors.Is(err, errBadRequest), errors.Is(err, hardware.ErrBMCLost):
		status = http.StatusBadRequest
	}
	reply(w, status, object{"error": object{"code": "Base.1.0.GeneralError", "message": err.Error()}})
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
