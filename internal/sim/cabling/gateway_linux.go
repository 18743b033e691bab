package cabling

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// ManagerSettings are the settings of the linux network manager for this rack.
func (r *Rack) ManagerSettings() json.RawMessage {
	type object = map[string]any
	settings := object{
		"namespaceDir":     r.ManagerDir(),
		"gatewayNamespace": r.Path(Gateway),
		"uplink":           uplink,
		"blocked":          []string{ProvisioningCIDR, ProvisioningCIDR6},
		"resolvers":        []string{OutsideAddress},
	}
	if r.kind == OVS {
		bridge := func(place, name string) object {
			return object{"ovsdb": r.OVSDB(place), "bridge": name, "uplinks": []string{trunk}}
		}
		settings["switching"] = object{
			"trunk":            bridge(Gateway, trunkBridge),
			"vlans":            object{"first": FirstTenantVLAN, "last": LastTenantVLAN},
			"provisioningVLAN": ProvisioningVLAN,
			"switches": []object{{
				"name": SwitchName, "id": SwitchID,
				"isolation": object{"vlan": ParkingVLAN},
				"ovs":       bridge(SwitchPlace, switchBridge),
			}},
		}
	} else {
		settings["provisioningBridge"] = provisioningLink
		settings["reservedLinks"] = []string{provisioningCable}
	}
	text, _ := json.Marshal(settings) // Strings and numbers always encode.
	return text
}

// bootGateway sets up what the gateway's operator would have configured.
func (r *Rack) bootGateway(ctx context.Context) error {
	err := errors.Join(
		r.end(Gateway, uplink).configure(GatewayAddress, OutsideAddress),
		r.end(Gateway, uplink).configure(GatewayAddress6, OutsideAddress6),
		r.places[Gateway].ns.Sysctl("net/ipv4/ip_forward", "1"))
	_ = r.places[Gateway].ns.Sysctl("net/ipv6/conf/all/forwarding", "1") // The kernel may have no IPv6.
	if err != nil {
		return err
	}
	if r.kind == OVS {
		err = r.bootTrunk(ctx)
	} else {
		err = withLinks(r.places[Gateway].ns, makeProvisioningBridge)
	}
	if err != nil {
		return err
	}
	return r.end(Gateway, provisioningLink).up(GatewayProvisioningAddress, GatewayProvisioningAddress6)
}

// gatewayProvisioningMAC is fixed, so that it follows neither a bridge's ports nor a reboot.
var gatewayProvisioningMAC = net.HardwareAddr{0x02, 0x6d, 0x62, 0, 0, 2}

func makeProvisioningBridge(h *netlink.Handle) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = provisioningLink, gatewayProvisioningMAC
	bridge := &netlink.Bridge{LinkAttrs: attrs}
	if err := h.LinkAdd(bridge); err != nil {
		return fmt.Errorf("make the provisioning bridge: %w", err)
	}
	cable, err := h.LinkByName(provisioningCable)
	if err != nil {
		return err
	}
	return errors.Join(h.LinkSetMaster(cable, bridge), h.LinkSetUp(cable))
}

// RebootGateway leaves the gateway machine with its cables and its operator's
// configuration, and nothing that a network manager made. Stop the manager first.
func (r *Rack) RebootGateway(ctx context.Context) error {
	cables := map[string]bool{uplink: true, trunk: true, provisioningCable: true}
	for _, port := range r.switchPorts() {
		cables[port] = true
	}
	gateway := r.places[Gateway]
	keepCables := func(from *netlink.Handle) error {
		links, err := from.LinkList()
		for _, link := range links {
			if cables[link.Attrs().Name] {
				err = errors.Join(err, from.LinkSetAlias(link, ""), from.LinkSetGroup(link, 0), from.LinkSetNsFd(link, gateway.ns.Fd()))
			}
		}
		return err
	}
	return gateway.use(func() error {
		if err := gateway.reset(r.placeDir(), keepCables); err != nil {
			return err
		}
		// A manager may have moved cables into namespaces of its own.
		err := r.eachNetwork(func(_ string, ns *netns.Namespace) error { return withLinks(ns, keepCables) })
		if err := errors.Join(err, removeAll(r.ManagerDir())); err != nil {
			return err
		}
		return r.bootGateway(ctx)
	})
}

// eachNetwork visits the network manager's namespaces.
func (r *Rack) eachNetwork(visit func(name string, ns *netns.Namespace) error) error {
	names, err := r.ManagerDir().List()
	if err != nil {
		return err
	}
	for _, name := range names {
		ns, err := r.ManagerDir().Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(visit(name, ns), ns.Close()); err != nil {
			return fmt.Errorf("namespace %s: %w", name, err)
		}
	}
	return nil
}
