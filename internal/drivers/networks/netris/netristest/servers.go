package netristest

import (
	"fmt"
	"net/netip"
	"strings"
)

type server struct {
	name  string
	ports map[int]string
}

type lease struct {
	mac     string
	address netip.Addr
}

// AddServer enters a server in the inventory.
func (c *Controller) AddServer(name string, ports ...string) {
	defer c.lock()()
	s := &server{name: name, ports: map[int]string{}}
	for _, port := range ports {
		s.ports[c.newID()] = port
	}
	c.servers[c.newID()] = s
}

func (c *Controller) listServers(r call) (any, error) {
	list := rows(c.servers, func(_ int, s *server) object { return object{"name": s.name, "type": "server"} })
	if r.URL.Query().Get("type") != "server" {
		list = append(list, object{"id": 7, "name": "leaf-1", "type": "switch"})
	}
	return list, nil
}

// listPorts tells no MAC, and no V-Net.
func (c *Controller) listPorts(r call) (any, error) {
	list := []object{}
	if s := c.servers[r.query("switchID")]; s != nil {
		list = rows(s.ports, func(_ int, name string) object { return object{"port": name, "name": name + "@" + s.name} })
	}
	if c.quirks.NestedPorts {
		return object{"data": list}, nil
	}
	return list, nil
}

// vnetOf gives nil for a port on none.
func (c *Controller) vnetOf(serverName, portName string, tag int) *vnet {
	for _, s := range c.servers {
		for id, name := range s.ports {
			if s.name == serverName && name == portName {
				return c.holder(id, tag)
			}
		}
	}
	return nil
}

// VNetOf names the V-Net that a server's port is on without a tag, or gives "".
func (c *Controller) VNetOf(server, port string) string { return c.VNetOfTag(server, port, 0) }

// VNetOfTag names the V-Net that a port's frames with a tag get to, or gives "".
func (c *Controller) VNetOfTag(server, port string, tag int) string {
	defer c.lock()()
	if v := c.vnetOf(server, port, tag); v != nil {
		return v.Name
	}
	return ""
}

// Lease has a server's port ask for an address. As in Netris, the MAC keeps it
// for as long as the V-Net serves DHCP, wherever the port goes.
func (c *Controller) Lease(server, port, mac string) (netip.Addr, error) {
	defer c.lock()()
	v, mac := c.vnetOf(server, port, 0), strings.ToLower(mac)
	if v == nil || v.State != "active" || v.dhcp() == nil {
		return netip.Addr{}, fmt.Errorf("no DHCP server answers on %s of %s", port, server)
	}
	for _, l := range v.leases {
		if l.mac == mac {
			return l.address, nil
		}
	}
	for address := v.dhcp().Start; address.Compare(v.dhcp().End) <= 0; address = address.Next() {
		if !some(v.leases, func(l lease) bool { return l.address == address }) {
			v.leases[c.newID()] = lease{mac: mac, address: address}
			return address, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("the DHCP range of %s is full", v.Name)
}
