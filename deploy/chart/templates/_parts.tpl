{{/* These take (list $ "component"). */}}
{{- define "metalbus.selector" -}}
app.kubernetes.io/name: metalbus
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "metalbus.labels" -}}
{{ include "metalbus.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Empty unless a network manager has the driver. It takes (list $ "driver"). */}}
{{- define "metalbus.usesManager" -}}
{{- $values := (first .).Values }}
{{- range concat $values.networkManagers (default list $values.config.networkManagers) }}
{{- if eq (default .name .driver) (last $) }}yes{{ end }}
{{- end }}
{{- end }}

{{/* What the chart's own pods share. It takes (list $ VALUES). */}}
{{- define "metalbus.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "metalbus.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
