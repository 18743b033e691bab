package dev

import (
	"cmp"
	"encoding/json"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// JoinRack puts this process where it can see the namespaces of the dev that
// wrote the configuration, if one did. Call it like netns.Join.
func JoinRack(c *config.Config) error {
	for _, manager := range c.NetworkManagers {
		if err := netns.Join(namespaceDir(manager)); err != nil {
			return err
		}
	}
	return nil
}

// namespaceDir is empty for a manager that has none. Bad settings are left for
// the driver to explain.
func namespaceDir(manager config.NetworkManager) netns.Dir {
	var settings struct {
		NamespaceDir netns.Dir `json:"namespaceDir"`
	}
	if cmp.Or(manager.Driver.Driver, manager.Name) != "linux" || json.Unmarshal(manager.Settings, &settings) != nil {
		return ""
	}
	return settings.NamespaceDir
}
