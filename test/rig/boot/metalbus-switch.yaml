# `rig metalbus` puts the state folder in place of @STATE@.
nats: {listen: "127.0.0.1:4222", keyFile: metalbus.key, storeDir: store}
backend:
  driver: ironic
  settings: {url: "http://172.22.0.1:6385", nodes: {resourceClasses: [small]}}
api: {imagePrefixes: ["http://172.22.0.1:8080/images/"]}
networkManagers:
  - name: linux
    settings:
      namespaceDir: netns
      uplink: uplink
      blocked: [172.22.0.0/24]
      switching:
        trunk: {ovsdb: "unix:@STATE@/ovs-site/db.sock", bridge: br-trunk, uplinks: [trunk]}
        vlans: {first: 100, last: 199}
        provisioningVLAN: 10
        switches:
          - name: rack
            id: "52:54:00:ff:00:01"
            isolation: {vlan: 4094}
            ovs: {ovsdb: "unix:@STATE@/ovs-switch/db.sock", bridge: rack, uplinks: [trunk]}
