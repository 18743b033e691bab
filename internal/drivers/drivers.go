// Package drivers builds the back end and the network managers that a
// configuration names.
package drivers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/ironic"
	"github.com/metalbus/metalbus/internal/drivers/hosts/metal3"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/flat"
	"github.com/metalbus/metalbus/internal/drivers/networks/jobnet"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovn"
	"github.com/metalbus/metalbus/internal/drivers/networks/ovnk"
	"github.com/metalbus/metalbus/internal/drivers/networks/simnet"
)

// A driver is one line here, such as "name": with[backend.Driver](name.New).
var backends = registry[backend.Driver]{
	// Back ends.
	"ironic": with[backend.Driver](ironic.New),
	"metal3": with[backend.Driver](metal3.New),
}

var networks = registry[fabric.Networks]{
	// Network managers.
	"linux":          with[fabric.Networks](linux.New),
	"flat":           with[fabric.Networks](flat.New),
	"netris":         with[fabric.Networks](netris.New),
	"ovn":            with[fabric.Networks](ovn.New),
	"ovn-kubernetes": with[fabric.Networks](ovnk.New),
	"simnet":         with[fabric.Networks](simnet.New),
	"jobs":           with[fabric.Networks](jobnet.New),
}

var (
	roles        = []string{string(fabric.RoleFabric), string(fabric.RoleK8s)}
	capabilities = []string{"ipv4", "ipv6", "dualStack"}
)

// Backend builds the back end. It contacts nothing.
func Backend(c config.Driver, logger *zap.Logger) (backend.Driver, error) {
	return backends.build("backend", c, logger)
}

// Managers builds the network managers. It contacts nothing.
func Managers(configured []config.NetworkManager, logger *zap.Logger) ([]fabric.Manager, error) {
	var managers []fabric.Manager
	for i, c := range configured {
		field := fmt.Sprintf("networkManagers[%d]", i)
		if slices.ContainsFunc(managers, func(m fabric.Manager) bool { return m.Name == c.Name }) {
			return nil, fmt.Errorf("%s.name: there is already a manager named %q", field, c.Name)
		}
		m, err := manager(field, c, logger.With(zap.String("manager", c.Name)))
		if err != nil {
			return nil, err
		}
		managers = append(managers, m)
	}
	return managers, nil
}

func manager(field string, c config.NetworkManager, logger *zap.Logger) (fabric.Manager, error) {
	if c.Name == "" {
		return fabric.Manager{}, errors.New(field + ".name: is required")
	}
	c.Role, c.Driver.Driver = cmp.Or(c.Role, string(fabric.RoleFabric)), cmp.Or(c.Driver.Driver, c.Name)
	if len(c.Capabilities) == 0 {
		c.Capabilities = []string{"ipv4"}
	}
	if !slices.Contains(roles, c.Role) {
		return fabric.Manager{}, unknown(field+".role", c.Role, roles)
	}
	for _, capability := range c.Capabilities {
		if !slices.Contains(capabilities, capability) {
			return fabric.Manager{}, unknown(field+".capabilities", capability, capabilities)
		}
	}
	driver, err := networks.build(field, c.Driver, logger)
	return fabric.Manager{Name: c.Name, Role: fabric.Role(c.Role), Capabilities: c.Capabilities, Driver: driver}, err
}

type (
	constructor[T any] func(settings []byte, logger *zap.Logger) (T, error)
	registry[T any]    map[string]constructor[T]
)

// with adapts a driver's New, whose result must implement T.
func with[T, Settings, Driver any](build func(Settings, *zap.Logger) (Driver, error)) constructor[T] {
	return func(raw []byte, logger *zap.Logger) (none T, err error) {
		var settings Settings
		if err := config.Decode(raw, &settings); err != nil {
			return none, err
		}
		driver, err := build(settings, logger)
		if err != nil {
			return none, err
		}
		return any(driver).(T), nil
	}
}

func (r registry[T]) build(field string, c config.Driver, logger *zap.Logger) (driver T, err error) {
	build, ok := r[c.Driver]
	if !ok {
		return driver, unknown(field+".driver", c.Driver, slices.Sorted(maps.Keys(r)))
	}
	if driver, err = build(c.Settings, logger); err != nil {
		return driver, fmt.Errorf("%s.settings: %w", field, err)
	}
	return driver, nil
}

func unknown(field, value string, known []string) error {
	return fmt.Errorf("%s: %q is unknown (there are: %s)", field, value, strings.Join(known, ", "))
}
