# The web tier: eth0 takes HTTP and HTTPS from anywhere, through an external
# address that outlives the instance. eth1 is on the database's subnet, and has
# no security group, so it lets nothing in but replies.
apiVersion: metalbus.io/v1
kind: SecurityGroup
metadata:
  name: shop-web
spec:
  virtualNetwork: shop
  ingress:
    - {protocol: tcp, portFrom: 80, portTo: 80, cidr: 0.0.0.0/0}
    - {protocol: tcp, portFrom: 443, portTo: 443, cidr: 0.0.0.0/0}
---
apiVersion: metalbus.io/v1
kind: Instance
metadata:
  name: shop-web
  labels: {app: shop, tier: web}
spec:
  hostType: small
  image:
    url: http://images.example/debian.qcow2
    checksum: 599ffe37f6b2fc114fa90043e2c1b97439c9ac5b9cd3732e1ea3c89587b1adde
  networkAttachments:
    - subnet: shop-web
      interface: eth0
      primary: true
      securityGroups: [shop-web]
    - subnet: shop-db
      interface: eth1
      address: 10.20.2.200
---
apiVersion: metalbus.io/v1
kind: ExternalIP
metadata:
  name: shop-web
spec:
  pool: default
---
apiVersion: metalbus.io/v1
kind: ExternalIPAttachment
metadata:
  name: shop-web
spec:
  externalIP: shop-web
  instance: shop-web
