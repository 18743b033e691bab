# A network of your own, and a server on it that takes SSH from anywhere.
apiVersion: metalbus.io/v1
kind: VirtualNetwork
metadata:
  name: lab
spec:
  ipv4CIDR: 10.10.0.0/16
---
apiVersion: metalbus.io/v1
kind: Subnet
metadata:
  name: lab
spec:
  virtualNetwork: lab
  ipv4CIDR: 10.10.0.0/24
---
apiVersion: metalbus.io/v1
kind: SecurityGroup
metadata:
  name: lab-ssh
spec:
  virtualNetwork: lab
  ingress:
    - {protocol: tcp, portFrom: 22, portTo: 22, cidr: 0.0.0.0/0}
    - {protocol: icmp, cidr: 0.0.0.0/0}
---
apiVersion: metalbus.io/v1
kind: Instance
metadata:
  name: lab-1
spec:
  hostType: small
  image:
    url: http://images.example/debian.qcow2
    checksum: 599ffe37f6b2fc114fa90043e2c1b97439c9ac5b9cd3732e1ea3c89587b1adde
  userData: |
    #cloud-config
    write_files:
      - path: /etc/motd
        content: "Grüße aus dem Labor\n"
  networkAttachments:
    - subnet: lab
      securityGroups: [lab-ssh]
  autoExternalIP: true
