# As much of ClusterUserDefinedNetwork as Metalbus uses, with the same rules.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusteruserdefinednetworks.k8s.ovn.org
spec:
  group: k8s.ovn.org
  scope: Cluster
  names: {kind: ClusterUserDefinedNetwork, plural: clusteruserdefinednetworks}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [namespaceSelector, network]
              properties:
                namespaceSelector:
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                network:
                  type: object
                  required: [topology, layer2]
                  x-kubernetes-validations: [{rule: self == oldSelf, message: the network cannot change}]
                  properties:
                    topology: {type: string, enum: [Layer2]}
                    layer2:
                      type: object
                      required: [role, subnets]
                      properties:
                        role: {type: string, enum: [Primary, Secondary]}
                        subnets: {type: array, minItems: 1, maxItems: 2, items: {type: string, maxLength: 43, format: cidr}}
                        ipam:
                          type: object
                          minProperties: 1
                          properties:
                            lifecycle: {type: string, enum: [Persistent]}
