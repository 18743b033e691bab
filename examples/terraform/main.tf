# The application of examples/two-tier, for Terraform or OpenTofu. See docs/terraform.md.
terraform {
  required_providers {
    metalbus = { source = "metalbus.io/metalbus/metalbus" }
  }
}

locals {
  image = {
    url      = "http://images.example/debian.qcow2"
    checksum = "599ffe37f6b2fc114fa90043e2c1b97439c9ac5b9cd3732e1ea3c89587b1adde"
  }
}

# One network, with a subnet for each tier and a way out.
resource "metalbus_virtual_network" "shop" {
  name = "shop"
  spec = { ipv4_cidr = "10.20.0.0/16" }
}

resource "metalbus_subnet" "tier" {
  for_each = { web = "10.20.1.0/24", db = "10.20.2.0/24" }
  name     = "shop-${each.key}"
  spec     = { virtual_network = metalbus_virtual_network.shop.name, ipv4_cidr = each.value }
}

resource "metalbus_external_ip" "outbound" {
  name = "shop-outbound"
}

resource "metalbus_nat_gateway" "shop" {
  name = "shop"
  spec = { virtual_network = metalbus_virtual_network.shop.name, external_ip = metalbus_external_ip.outbound.name }
}

# The database takes PostgreSQL from the web server alone.
resource "metalbus_security_group" "db" {
  name = "shop-db"
  spec = {
    virtual_network = metalbus_virtual_network.shop.name
    ingress         = [{ protocol = "tcp", port_from = 5432, port_to = 5432, cidr = "10.20.2.200/32" }]
  }
}

resource "metalbus_instance" "db" {
  name   = "shop-db"
  labels = { app = "shop", tier = "db" }
  spec = {
    host_type = "small"
    image     = local.image
    network_attachments = [
      { subnet = metalbus_subnet.tier["db"].name, address = "10.20.2.10", security_groups = [metalbus_security_group.db.name] },
    ]
  }
}

# The web server takes HTTP and HTTPS from anywhere, at an address that outlives it.
resource "metalbus_security_group" "web" {
  name = "shop-web"
  spec = {
    virtual_network = metalbus_virtual_network.shop.name
    ingress         = [for port in [80, 443] : { protocol = "tcp", port_from = port, port_to = port, cidr = "0.0.0.0/0" }]
  }
}

resource "metalbus_instance" "web" {
  name   = "shop-web"
  labels = { app = "shop", tier = "web" }
  spec = {
    host_type = "small"
    image     = local.image
    user_data = "#cloud-config\n${yamlencode({ write_files = [{ path = "/etc/shop/database", content = metalbus_instance.db.status.primary_address }] })}"
    network_attachments = [
      { subnet = metalbus_subnet.tier["web"].name, interface = "eth0", primary = true, security_groups = [metalbus_security_group.web.name] },
      { subnet = metalbus_subnet.tier["db"].name, interface = "eth1", address = "10.20.2.200" },
    ]
  }
}

resource "metalbus_external_ip" "web" {
  name = "shop-web"
}

resource "metalbus_external_ip_attachment" "web" {
  name = "shop-web"
  spec = { external_ip = metalbus_external_ip.web.name, instance = metalbus_instance.web.name }
}

output "address" {
  value = metalbus_external_ip_attachment.web.status.external_address
}
