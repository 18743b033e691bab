package sim

import (
	"encoding/csv"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/redfish"
)

// Spares gives the machines that were racked without being enrolled.
func (r *Rack) Spares() []hardware.Machine {
	return slices.DeleteFunc(r.Machines(), func(m hardware.Machine) bool { return !m.Spare })
}

func (r *Rack) enrolled() []hardware.Machine {
	return slices.DeleteFunc(r.Machines(), func(m hardware.Machine) bool { return m.Spare })
}

// BMCAddress is a host's spec.bmc.address.
func (r *Rack) BMCAddress(host string) string { return "redfish+" + r.URL + redfish.SystemPath(host) }

// Spreadsheet is the CSV that came with the spare machines.
func (r *Rack) Spreadsheet() (string, error) {
	spares := r.Spares()
	if len(spares) == 0 {
		return "", errors.New("the simulated rack has no spare server: start `metalbus dev` with --spare N")
	}
	rows := [][]string{{"name", "bmc", "username", "password", "type"}}
	for i := range spares[0].Ports {
		number := strings.TrimPrefix(strconv.Itoa(i+1), "1")
		rows[0] = append(rows[0], "mac"+number, "switch"+number, "switch port"+number)
	}
	for _, m := range spares {
		row := []string{m.Name, r.BMCAddress(m.Name), hardware.BMCUser, m.Password, hardware.ResourceClass}
		for _, p := range m.Ports {
			row = append(row, p.MAC, cabling.SwitchName, p.SwitchPort)
		}
		rows = append(rows, row)
	}
	var text strings.Builder
	err := csv.NewWriter(&text).WriteAll(rows)
	return text.String(), err
}

func (r *Rack) onMachine(host string, change func(*hardware.Machine) error) error {
	return r.db.Update(func() error {
		m, err := r.hardware.Machine(host)
		if err != nil {
			return err
		}
		return change(m)
	})
}

// SetPassword changes the password of a host's BMC. With none, any login passes.
func (r *Rack) SetPassword(host, password string) error {
	return r.onMachine(host, func(m *hardware.Machine) error { m.SetPassword(password); return nil })
}

// PressPower switches a host on by hand, so that it runs what is on its disk.
func (r *Rack) PressPower(host string) error {
	return r.onMachine(host, func(m *hardware.Machine) error {
		if m.Running != "" {
			return nil
		}
		defer r.hardware.Changed(m)
		return m.Run(hardware.Actor{}, hardware.System)
	})
}

// askPassword guards all that Redfish has of a machine. One service stands for every
// machine's BMC, so the machine is the one that the path names.
func (r *Rack) askPassword(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		refused := false
		if parts := strings.Split(request.URL.Path, "/"); len(parts) > 4 && parts[1] == "redfish" {
			user, password, _ := request.BasicAuth()
			r.db.View(func() {
				m, err := r.hardware.Machine(parts[4])
				refused = err == nil && !m.Accepts(user, password)
			})
		}
		if refused {
			http.Error(w, `{"error": {"code": "Base.1.0.InsufficientPrivilege", "message": "the login is refused"}}`, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, request)
	})
}
