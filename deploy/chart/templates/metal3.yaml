{{- /* The hosts may be in another namespace, where the reconciler has no rights to give. */}}
{{- if eq (dig "backend" "driver" "" .Values.config) "metal3" }}
{{- $settings := default dict .Values.config.backend.settings }}
{{- $kind := ternary "ClusterRole" "Role" (default false $settings.allNamespaces) }}
{{- range $service := list "inventory" "provisioning" "health-watcher" }}
{{- $metadata := dict "name" (printf "%s-%s-%s-metal3" $.Release.Namespace $.Release.Name $service) }}
{{- $_ := set $metadata "labels" (include "metalbus.labels" (list $ $service) | fromYaml) }}
{{- if eq $kind "Role" }}
{{- $_ = set $metadata "namespace" (default $.Release.Namespace $settings.namespace) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- if eq $service "provisioning" }}
  - {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [get, list, watch, patch]}
  - {apiGroups: [metal3.io], resources: [hardwaredata], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
  {{- else if eq $service "inventory" }}
  - {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [metal3.io], resources: [hardwaredata], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
  {{- else }}
  - {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-{{ $service }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
