{{- if not (regexMatch "^[a-z][-a-z0-9]{0,39}$" .Release.Name) }}
{{- fail "the release's name must be at most 40 lower-case letters, digits and hyphens, and begin with a letter" }}
{{- end }}

{{- $nats := dict "urls" .Values.nats.urls "keyFile" "/etc/metalbus/key/metalbus.key" "installedFile" "/etc/metalbus/mark/store.mark" }}
{{- if not .Values.nats.urls }}
{{- $_ := set $nats "urls" (list (printf "tls://%s-nats.%s.svc:4222" .Release.Name .Release.Namespace)) }}
{{- $_ = set $nats "replicas" 3 }}
{{- if ne (int (dig "nats" "replicas" 3 .Values.config)) 3 }}
{{- fail "config.nats.replicas: is for nats.urls; the chart's servers keep three copies" }}
{{- end }}
{{- end }}
{{- if .Values.secrets.tls }}
{{- $_ := set $nats "caFile" "/etc/metalbus/tls/ca.pem" }}
{{- end }}
{{- if eq (int .Values.api.port) (int .Values.port) }}
{{- fail "api.port: must differ from port, where the metrics are" }}
{{- end }}
{{- $api := dict "listen" (printf ":%d" (int .Values.api.port)) }}
{{- if and .Values.secrets.http .Values.api.plaintext }}
{{- fail "api.plaintext: cannot be combined with secrets.http" }}
{{- else if .Values.secrets.http }}
{{- $api = merge $api (dict "tlsCertFile" "/etc/metalbus/http/tls.crt" "tlsKeyFile" "/etc/metalbus/http/tls.key") }}
{{- else if .Values.api.plaintext }}
{{- $_ := set $api "plaintext" true }}
{{- else if ne .Values.api.serviceType "ClusterIP" }}
{{- fail "api.serviceType: there is no Service without secrets.http or api.plaintext" }}
{{- else }}
{{- $_ := set $api "listen" (print "127.0.0.1" $api.listen) }}
{{- end }}
{{- $fixed := dict "nats" $nats "api" (dict "http" $api) "http" (dict "listen" (printf ":%d" (int .Values.port)) "public" true) "kubernetes" (dict "discoverManagers" true) }}

{{- $gateway := merge (dict "enabled" (include "metalbus.usesManager" (list . "linux") | ne "")) .Values.gateway }}
{{- if and $gateway.keepNetworks (not $gateway.enabled) }}
{{- fail "gateway.keepNetworks: has no use without a linux manager in the values" }}
{{- end }}
{{- if and $gateway.enabled (gt (int (dig "networking" "replicas" 1 .Values.services)) 1) }}
{{- fail "services.networking.replicas: the linux gateway is one machine, so it can have no standby" }}
{{- end }}
{{- $workloads := pick .Values "image" "imagePullPolicy" "imagePullSecrets" "port" "secrets" "stopped" "defaults" "services" }}
{{- $_ := set $workloads "backendToken" (eq (dig "backend" "driver" "" .Values.config) "metal3") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" (list . "config") | nindent 4 }}
data:
  metalbus.yaml: | {{- mergeOverwrite (deepCopy .Values.config) $fixed | toYaml | nindent 4 }}
  workloads.yaml: | {{- set $workloads "gateway" $gateway | toYaml | nindent 4 }}
