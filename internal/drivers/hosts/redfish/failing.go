package redfish

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/stmcginnis/gofish/common"
	schema "github.com/stmcginnis/gofish/redfish"

	"github.com/metalbus/metalbus/pkg/api"
)

// FailingParts gives the parts whose health is not OK, the critical ones first.
// Beside an error it gives those that it found nevertheless.
func (c *Client) FailingParts() ([]api.FailingPart, error) {
	var all []api.FailingPart
	look := func(kind string, part common.Entity, serial string, status common.Status) {
		if status.Health == common.WarningHealth || status.Health == common.CriticalHealth {
			all = append(all, api.FailingPart{Type: kind, Name: cmp.Or(part.Name, part.ID), Serial: serial, Health: string(status.Health)})
		}
	}
	s, w := c.system, &walk{}
	for _, storage := range each(w, s.Storage) {
		for _, controller := range storage.StorageControllers {
			look("controller", controller.Entity, controller.SerialNumber, controller.Status)
		}
		for _, drive := range each(w, storage.Drives) {
			if drive.FailurePredicted && drive.Status.Health != common.CriticalHealth {
				drive.Status.Health = common.WarningHealth
			}
			look("disk", drive.Entity, drive.SerialNumber, drive.Status)
		}
	}
	for _, chassis := range each(w, c.chassis) {
		for _, supply := range each(w, func() ([]*schema.PowerSupply, error) { return powerSupplies(chassis) }) {
			look("power supply", supply.Entity, supply.SerialNumber, supply.Status)
		}
		thermal, err := chassis.Thermal()
		if w.err = cmp.Or(w.err, err); thermal == nil {
			for _, fan := range each(w, func() ([]*schema.Fan, error) { return subsystemFans(chassis) }) {
				look("fan", fan.Entity, fan.SerialNumber, fan.Status)
			}
			continue
		}
		for _, fan := range thermal.Fans {
			look("fan", fan.Entity, fan.SerialNumber, fan.Status)
		}
		for _, sensor := range thermal.Temperatures {
			look("temperature", sensor.Entity, "", sensor.Status)
		}
	}
	for _, p := range each(w, s.Processors) {
		look("processor", p.Entity, p.SerialNumber, p.Status)
	}
	for _, port := range each(w, s.EthernetInterfaces) {
		look("port", common.Entity{ID: port.ID}, "", port.Status)
	}
	for _, module := range each(w, s.Memory) {
		look("memory", common.Entity{Name: cmp.Or(module.DeviceLocator, module.Name, module.ID)}, module.SerialNumber, module.Status)
	}
	slices.SortFunc(all, func(a, b api.FailingPart) int {
		return cmp.Or(cmp.Compare(a.Health, b.Health), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Serial, b.Serial))
	})
	return slices.Compact(all), w.err
}

// chassis gives those of this system only. A BMC may serve many.
func (c *Client) chassis() ([]*schema.Chassis, error) {
	var system struct {
		Links struct{ Chassis common.Links }
	}
	if err := json.Unmarshal(c.system.RawData, &system); err != nil {
		return nil, err
	}
	return common.GetObjects[schema.Chassis](c.api, system.Links.Chassis.ToStrings())
}

// powerSupplies falls back on PowerSubsystem, which newer BMCs have in place of Power.
func powerSupplies(chassis *schema.Chassis) (all []*schema.PowerSupply, err error) {
	power, err := chassis.Power()
	if power != nil {
		for i := range power.PowerSupplies {
			all = append(all, &power.PowerSupplies[i])
		}
		return all, err
	}
	subsystem, otherErr := chassis.PowerSubsystem()
	if subsystem == nil {
		return nil, cmp.Or(err, otherErr)
	}
	return subsystem.PowerSupplies()
}

func subsystemFans(chassis *schema.Chassis) ([]*schema.Fan, error) {
	subsystem, err := chassis.ThermalSubsystem()
	if subsystem == nil {
		return nil, err
	}
	return subsystem.Fans()
}
