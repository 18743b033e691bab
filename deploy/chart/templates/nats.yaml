{{- define "metalbus.natsConfig" -}}
# The accounts and STORE_KEY, as `metalbus init` wrote them. Each key below replaces that file's.
include "../key/nats-server.conf"

server_name: $POD_NAME
listen: "0.0.0.0:4222"
# The monitoring port names tenants and has no login, so the probes ask from inside the pod.
http: "127.0.0.1:8222"

jetstream {
  store_dir: "/data"
  sync_interval: always
  cipher: chachapoly
  key: $STORE_KEY
}
resolver {
  type: full
  dir: "/data/accounts"
  interval: "2s"
}
tls {
  cert_file: "/etc/nats/tls/server.pem"
  key_file: "/etc/nats/tls/server.key"
  timeout: 10
}
cluster {
  name: metalbus
  listen: "0.0.0.0:6222"
  # Pods' addresses are of no use to clients outside the cluster.
  no_advertise: true
  routes: [
    {{- range until 3 }}
    "nats-route://{{ $.Release.Name }}-nats-{{ . }}.{{ $.Release.Name }}-nats-peers.{{ $.Release.Namespace }}.svc:6222"
    {{- end }}
  ]
  # A route sees every account, so each end must show a certificate of the installation's.
  tls {
    cert_file: "/etc/nats/tls/server.pem"
    key_file: "/etc/nats/tls/server.key"
    ca_file: "/etc/nats/tls/ca.pem"
    timeout: 10
  }
}
{{- end }}

{{- if not .Values.nats.urls }}
{{- $name := printf "%s-nats" .Release.Name }}
{{- $part := list . "nats" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
data:
  nats.conf: | {{- include "metalbus.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
spec:
  type: {{ .Values.nats.serviceType }}
  selector: {{- include "metalbus.selector" $part | nindent 4 }}
  ports:
    - {name: client, port: 4222}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
spec:
  clusterIP: None
  # A server is not ready until it has found the others.
  publishNotReadyAddresses: true
  selector: {{- include "metalbus.selector" $part | nindent 4 }}
  ports:
    - {name: route, port: 6222}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "metalbus.selector" $part | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 4222}]
    - ports: [{port: 6222}]
      from:
        - podSelector:
            matchLabels: {{- include "metalbus.selector" $part | nindent 14 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "metalbus.selector" $part | nindent 6 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
spec:
  replicas: 3
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "metalbus.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "metalbus.selector" $part | nindent 8 }}
      annotations:
        metalbus.io/config-digest: {{ include "metalbus.natsConfig" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "metalbus.pod" (list . .Values.nats) | nindent 6 }}
      {{- if not .Values.nats.affinity }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "metalbus.selector" $part | nindent 18 }}
      {{- end }}
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          args: [--config, /etc/nats/config/nats.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
          # It takes connections until every node has heard that it has left the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          # A rollout goes on only once this server's streams have caught up.
          startupProbe:
            exec: {command: [wget, -qO-, "http://127.0.0.1:8222/healthz"]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          livenessProbe:
            exec: {command: [wget, -qO-, "http://127.0.0.1:8222/healthz?js-enabled-only=true"]}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            exec: {command: [wget, -qO-, "http://127.0.0.1:8222/healthz?js-server-only=true"]}
            timeoutSeconds: 5
          resources: {{ toJson .Values.nats.resources }}
          {{- include "metalbus.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats/config, readOnly: true}
            - {name: key, mountPath: /etc/nats/key, readOnly: true}
            - {name: tls, mountPath: /etc/nats/tls, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: key
          secret:
            secretName: {{ quote .Values.secrets.key }}
            defaultMode: 0440
            items:
              - {key: nats-server.conf, path: nats-server.conf}
        - name: tls
          secret:
            secretName: {{ required "secrets.tls: the chart's NATS servers need certificates" .Values.secrets.tls | quote }}
            defaultMode: 0440
            items:
              - {key: ca.pem, path: ca.pem}
              - {key: server.pem, path: server.pem}
              - {key: server.key, path: server.key}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nats.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.nats.storage }}}
{{- end }}
