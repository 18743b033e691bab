# See docs/kubernetes.md. No secret belongs here: they come from the Secrets named below.

# `make image` builds it. Push it to a registry of yours.
image: localhost/metalbus:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []
# Where each pod serves its probes and metrics.
port: 9750

secrets:
  # Made from the files of `metalbus init`. The services mount metalbus.key of the first and
  # ca.pem of the second; the NATS servers nats-server.conf of the first and the certificates.
  key: metalbus
  tls: metalbus
  # Mounted at /etc/metalbus/backend in inventory, provisioning and health-watcher.
  backend: ""
  # Mounted at /etc/metalbus/network in api, networking and ip-discovery.
  network: ""
  # jobs, if given, is mounted at /etc/metalbus/jobs in provisioning, networking and ip-discovery.
  # A TLS Secret. With it, the Service RELEASE-api serves the HTTP API and the console.
  http: ""

# Without secrets.http or plaintext, only `kubectl port-forward` reaches the HTTP API.
api:
  port: 9780
  serviceType: ClusterIP
  # Serve without TLS, for an Ingress that has it.
  plaintext: false

# metalbus.yaml. The chart sets what concerns NATS, the listeners and the managers' discovery.
# It needs at least backend.settings.
config: {}

# Each is {name, role, description, capabilities, driver, settings}; only the name is required.
networkManagers: []

gateway:
  # With the manager linux: tenants' traffic goes on while its pod restarts. The pod is then privileged.
  keepNetworks: false

# No service has a pod, as a restore needs.
stopped: false

# For every service: enabled, replicas, resources, nodeSelector, affinity, tolerations,
# priorityClassName and hostPaths.
defaults: {}
# The same by service, such as {api: {replicas: 3}, remediation: {enabled: false}}.
services: {}

reconciler:
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ""

# Encrypted copies of the store, on a volume that outlives the release.
backup:
  enabled: true
  every: 24h
  keep: 7
  storage: 10Gi
  storageClassName: ""
  resources:
    requests: {cpu: 10m, memory: 128Mi}
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ""

nats:
  # An existing cluster. With none, the chart runs three servers, as set below.
  urls: []
  # The probes need its wget.
  image: nats:2.15.3-alpine
  storage: 10Gi
  storageClassName: ""
  serviceType: ClusterIP
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  nodeSelector: {}
  # Empty means one server a node.
  affinity: {}
  tolerations: []
  priorityClassName: ""
