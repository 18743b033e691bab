package discovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// roleLabel has the manager's role as its value. OSAC has a label for each.
const roleLabel = "metalbus.io/network-manager"

var osacLabels = map[string]fabric.Role{
	"osac.openshift.io/network-fabric-manager": fabric.RoleFabric,
	"osac.openshift.io/network-k8s-manager":    fabric.RoleK8s,
}

// osacCapability is one that OSAC's ConfigMaps list, and that means nothing here.
const osacCapability = "dpuSupport"

var keys = []string{"name", "description", "driver", "capabilities", "settings"}

// checkKeys leaves a ConfigMap that OSAC reads too its other keys.
func checkKeys(labels, data map[string]string) error {
	for label := range osacLabels {
		if labels[label] == "true" {
			return nil
		}
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if !slices.Contains(keys, key) {
			return fmt.Errorf("the key %q is unknown (there are: %s)", key, strings.Join(keys, ", "))
		}
	}
	return nil
}

// rolesOf returns none for a ConfigMap that is no manager.
func rolesOf(labels map[string]string) (roles []string) {
	if role, ok := labels[roleLabel]; ok {
		roles = append(roles, role)
	}
	for label, role := range osacLabels {
		if labels[label] == "true" && !slices.Contains(roles, string(role)) {
			roles = append(roles, string(role))
		}
	}
	return roles
}

// parse reads a manager. What the ConfigMap leaves out comes from the
// configured manager of the same name, since OSAC's have no settings.
func parse(roles []string, data map[string]string, configured []config.NetworkManager) (m config.NetworkManager, err error) {
	name := strings.TrimSpace(data["name"])
	if name == "" {
		return m, errors.New("the key name is required")
	}
	if len(roles) > 1 {
		return m, errors.New("its labels give it more than one role")
	}
	if i := indexOf(configured, name); i >= 0 {
		m = configured[i]
	}
	m.Name, m.Role = name, roles[0]
	m.Description = cmp.Or(strings.TrimSpace(data["description"]), m.Description)
	m.Driver.Driver = cmp.Or(strings.TrimSpace(data["driver"]), m.Driver.Driver)
	words := strings.Fields(strings.ReplaceAll(data["capabilities"], ",", " "))
	if words = slices.DeleteFunc(words, func(word string) bool { return word == osacCapability }); len(words) > 0 {
		m.Capabilities = words
	}
	if text := data["settings"]; strings.TrimSpace(text) != "" {
		var settings json.RawMessage
		if err := config.Read(strings.NewReader(text), "", &settings); err != nil {
			return m, fmt.Errorf("settings: %w", err)
		}
		m.Settings = settings
	}
	return m, nil
}

func indexOf(managers []config.NetworkManager, name string) int {
	return slices.IndexFunc(managers, func(m config.NetworkManager) bool { return m.Name == name })
}
