# One network with a subnet for each tier. Hosts without an external address
# reach the outside through the NAT gateway.
apiVersion: metalbus.io/v1
kind: VirtualNetwork
metadata:
  name: shop
spec:
  ipv4CIDR: 10.20.0.0/16
---
apiVersion: metalbus.io/v1
kind: Subnet
metadata:
  name: shop-web
spec:
  virtualNetwork: shop
  ipv4CIDR: 10.20.1.0/24
---
apiVersion: metalbus.io/v1
kind: Subnet
metadata:
  name: shop-db
spec:
  virtualNetwork: shop
  ipv4CIDR: 10.20.2.0/24
---
apiVersion: metalbus.io/v1
kind: ExternalIP
metadata:
  name: shop-outbound
spec:
  pool: default
---
apiVersion: metalbus.io/v1
kind: NATGateway
metadata:
  name: shop
spec:
  virtualNetwork: shop
  externalIP: shop-outbound
