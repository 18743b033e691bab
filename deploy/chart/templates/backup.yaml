{{- if .Values.backup.enabled }}
{{- $name := printf "%s-backup" .Release.Name }}
{{- $part := list . "backup" }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.backup.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.backup.storage }}}
---
# No CronJob: a pod that stays can report the age of the files, and is where a restore runs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
spec:
  replicas: 1
  # The volume is attached to one node at a time.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "metalbus.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "metalbus.selector" $part | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ int .Values.port | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "metalbus.pod" (list . .Values.backup) | nindent 6 }}
      containers:
        - name: backup
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [/metalbus]
          args:
            - kube
            - backup
            - /backups
            - --every={{ .Values.backup.every }}
            - --keep={{ int .Values.backup.keep }}
            - --listen=:{{ int .Values.port }}
            - --config=/etc/metalbus/config/metalbus.yaml
          ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.backup.resources }}
          {{- include "metalbus.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/metalbus/config, readOnly: true}
            - {name: key, mountPath: /etc/metalbus/key, readOnly: true}
            {{- if .Values.secrets.tls }}
            - {name: tls, mountPath: /etc/metalbus/tls, readOnly: true}
            {{- end }}
            - {name: backups, mountPath: /backups}
      volumes:
        - name: config
          configMap:
            name: {{ quote .Release.Name }}
            items: [{key: metalbus.yaml, path: metalbus.yaml}]
        - name: key
          secret:
            secretName: {{ quote .Values.secrets.key }}
            defaultMode: 0440
            items: [{key: metalbus.key, path: metalbus.key}]
        {{- with .Values.secrets.tls }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
            items: [{key: ca.pem, path: ca.pem}]
        {{- end }}
        - name: backups
          persistentVolumeClaim: {claimName: {{ $name }}}
{{- end }}
