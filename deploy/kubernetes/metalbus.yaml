# See docs/configuration.md for every key.
nats:
  urls: [tls://nats.example:4222]
  keyFile: /etc/metalbus/key/metalbus.key
  caFile: /etc/metalbus/tls/ca.pem
http:
  listen: ":9750"
  public: true
kubernetes:
  discoverManagers: true
backend:
  driver: ironic
  settings:
    url: https://ironic.example:6385
    # No node is used until a filter selects it.
