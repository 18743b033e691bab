# Open vSwitch switches, under the names that hosts' ports give them.
switches:
  vars:
    ansible_become: true
    ovs_bridge: br0
    # The rest is for the manager `jobs`. The manager `linux` has its own settings.
    uplinks: [trunk0]
  hosts:
    # Each has its own provisioning VLAN, joined to Ironic's as docs/gateway.md shows. A single switch can use Ironic's.
    leaf-1: {ansible_host: 192.0.2.11, provisioning_vlan: 11, isolation_vlan: 4001}
    leaf-2: {ansible_host: 192.0.2.12, provisioning_vlan: 12, isolation_vlan: 4002, switch_id: "02:00:00:00:00:12"}

# For the manager `jobs`: one Linux machine with Open vSwitch, dnsmasq, nft and
# conntrack, to which the external addresses are routed. IPv4 forwarding is on.
routers:
  hosts:
    router-1:
      ansible_host: 192.0.2.10
      ansible_become: true
      # The bridge that has the trunk to the switches.
      ovs_bridge: br-trunk
      # Tenants reach no private range but those that are allowed, and none that is blocked.
      blocked: [192.0.2.0/24]
      allowed: [10.20.0.0/16]
