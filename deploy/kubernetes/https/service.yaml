apiVersion: v1
kind: Service
metadata:
  name: metalbus-api
spec:
  selector:
    app.kubernetes.io/name: metalbus
    app.kubernetes.io/instance: metalbus
    app.kubernetes.io/component: api
  ports:
    - {name: https, port: 443, targetPort: 9780}
