# The database tier: no external address, and PostgreSQL only from the web
# tier's port on this subnet.
apiVersion: metalbus.io/v1
kind: SecurityGroup
metadata:
  name: shop-db
spec:
  virtualNetwork: shop
  ingress:
    - {protocol: tcp, portFrom: 5432, portTo: 5432, cidr: 10.20.2.200/32}
---
apiVersion: metalbus.io/v1
kind: Instance
metadata:
  name: shop-db
  labels: {app: shop, tier: db}
spec:
  hostType: small
  image:
    url: http://images.example/debian.qcow2
    checksum: 599ffe37f6b2fc114fa90043e2c1b97439c9ac5b9cd3732e1ea3c89587b1adde
  networkAttachments:
    - subnet: shop-db
      address: 10.20.2.10
      securityGroups: [shop-db]
