{{- $seen := dict }}
{{- range .Values.networkManagers }}
{{- $role := default "fabric" .role }}
{{- $name := replace "_" "-" .name }}
{{- if hasKey $seen $name }}
{{- fail (printf "networkManagers: %q clashes with an earlier manager's name" .name) }}
{{- end }}
{{- $_ := set $seen $name true }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-network-{{ $role }}-manager-{{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "metalbus.labels" (list $ "network-manager") | nindent 4 }}
    metalbus.io/network-manager: {{ $role }}
data:
  name: {{ quote .name }}
  description: {{ default "" .description | toJson }}
  capabilities: {{ default "ipv4" .capabilities | join "," | quote }}
  {{- with .driver }}
  driver: {{ quote . }}
  {{- end }}
  {{- with .settings }}
  settings: | {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
