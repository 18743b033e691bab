# Two servers with IPv4 and IPv6, which only let each other in. They know each
# other as node-1.cluster.internal and node-2.cluster.internal.
apiVersion: metalbus.io/v1
kind: VirtualNetwork
metadata:
  name: cluster
spec:
  ipv4CIDR: 10.30.0.0/16
  ipv6CIDR: fd00:30::/48 # private; auto gives a range that the outside routes
---
apiVersion: metalbus.io/v1
kind: Subnet
metadata:
  name: nodes
spec:
  virtualNetwork: cluster
  ipv4CIDR: 10.30.0.0/24
  ipv6CIDR: auto
---
apiVersion: metalbus.io/v1
kind: SecurityGroup
metadata:
  name: nodes
spec:
  virtualNetwork: cluster
  ingress:
    - {protocol: all, fromGroup: nodes, description: The nodes trust one another}
---
apiVersion: metalbus.io/v1
kind: Instance
metadata:
  name: node-1
spec:
  hostType: small
  image:
    url: http://images.example/debian.qcow2
    checksum: 599ffe37f6b2fc114fa90043e2c1b97439c9ac5b9cd3732e1ea3c89587b1adde
  networkAttachments:
    - {subnet: nodes, securityGroups: [nodes]}
---
apiVersion: metalbus.io/v1
kind: Instance
metadata:
  name: node-2
spec:
  hostType: small
  image:
    url: http://images.example/debian.qcow2
    checksum: 599ffe37f6b2fc114fa90043e2c1b97439c9ac5b9cd3732e1ea3c89587b1adde
  networkAttachments:
    - {subnet: nodes, securityGroups: [nodes]}
