{{- $name := printf "%s-reconciler" .Release.Name }}
{{- $part := list . "reconciler" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch, create, patch, delete]
  # Kubernetes lets it grant only the rights that it has.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .Release.Name }}-mark]
    verbs: [create, patch]
  # To roll the pods that mount a Secret when it changes.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ values .Values.secrets | compact | uniq | sortAlpha | toJson }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
spec:
  replicas: 1
  # Two releases of the program would undo each other's writes.
  strategy: {type: Recreate}
  # It is ready only when every service is, so it has no progress of its own to show.
  progressDeadlineSeconds: 3600
  selector:
    matchLabels: {{- include "metalbus.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "metalbus.selector" $part | nindent 8 }}
      annotations:
        # Each upgrade gets a new pod, for which `helm --wait` waits until the services have rolled.
        metalbus.io/release-digest: {{ list .Values .Release.Revision | toJson | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: true
      {{- include "metalbus.pod" (list . .Values.reconciler) | nindent 6 }}
      containers:
        - name: reconciler
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [/metalbus]
          args: [kube, reconcile, --name, {{ quote .Release.Name }}, --listen, ":{{ int .Values.port }}"]
          ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.reconciler.resources }}
          {{- include "metalbus.containerSecurity" . | nindent 10 }}
