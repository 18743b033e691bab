# Opens the HTTP API and the console, with the certificate in the TLS Secret metalbus-http.
# Name this folder under `components`, and set api.http as ../metalbus.yaml says.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: metalbus-api}
      spec:
        template:
          spec:
            containers:
              - name: api
                volumeMounts:
                  - {name: http, mountPath: /etc/metalbus/http, readOnly: true}
            volumes:
              - name: http
                secret: {secretName: metalbus-http, defaultMode: 288}
