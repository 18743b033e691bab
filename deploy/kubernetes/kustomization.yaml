# The services, without the reconciler and without NATS. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: metalbus
resources:
  - workloads.yaml
# The generated name changes with the file, which rolls the pods.
configMapGenerator:
  - name: metalbus
    files: [metalbus.yaml]
images:
  - name: localhost/metalbus
    newName: localhost/metalbus
    newTag: dev
