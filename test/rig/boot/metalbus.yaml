nats: {listen: "127.0.0.1:4222", keyFile: metalbus.key, storeDir: store}
backend:
  driver: ironic
  settings: {url: "http://172.22.0.1:6385", nodes: {resourceClasses: [small]}}
api: {imagePrefixes: ["http://172.22.0.1:8080/images/"]}
networkManagers:
  - name: linux
    settings: {namespaceDir: netns, uplink: uplink, provisioningBridge: br-prov, blocked: [172.22.0.0/24]}
