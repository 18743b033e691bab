{{- /* This manager makes a namespace for each subnet, so its rights cannot be namespaced. */}}
{{- if include "metalbus.usesManager" (list . "ovn-kubernetes") }}
{{- $name := printf "%s-%s-networking" .Release.Namespace .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "metalbus.labels" (list . "networking") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, create, update, delete]}
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [k8s.ovn.org], resources: [clusteruserdefinednetworks], verbs: [get, list, create, update, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "metalbus.labels" (list . "networking") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-networking, namespace: {{ quote .Release.Namespace }}}
{{- end }}
