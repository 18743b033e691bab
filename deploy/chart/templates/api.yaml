{{- if or .Values.secrets.http .Values.api.plaintext }}
{{- $part := list . "api" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "metalbus.labels" $part | nindent 4 }}
spec:
  type: {{ .Values.api.serviceType }}
  # The standby answers too.
  selector: {{- include "metalbus.selector" $part | nindent 4 }}
  ports:
    - name: {{ ternary "http" "https" .Values.api.plaintext }}
      port: {{ ternary 80 443 .Values.api.plaintext }}
      targetPort: {{ int .Values.api.port }}
{{- end }}
