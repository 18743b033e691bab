# See docs/configuration.md for every key.
nats:
  urls: [tls://nats.example:4222]
  keyFile: /etc/metalbus/key/metalbus.key
  caFile: /etc/metalbus/tls/ca.pem
  installedFile: /etc/metalbus/mark/store.mark
http:
  listen: ":9750"
  public: true
api:
  # Tenants can use no image until its server is here.
  imagePrefixes: []
  http:
    # This is for `kubectl port-forward`. With the component https, use the lines below.
    listen: 127.0.0.1:9780
    # listen: ":9780"
    # tlsCertFile: /etc/metalbus/http/tls.crt
    # tlsKeyFile: /etc/metalbus/http/tls.key
kubernetes:
  discoverManagers: true
backend:
  driver: ironic
  settings:
    url: https://ironic.example:6385
    # No node is used until a filter selects it.
