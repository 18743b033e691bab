# As much of Metal3's two resources as the tests use. The rules of its
# admission webhook are written as validations.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: baremetalhosts.metal3.io}
spec:
  group: metal3.io
  scope: Namespaced
  names: {kind: BareMetalHost, plural: baremetalhosts}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [online]
              x-kubernetes-validations:
                - rule: self.online || !has(self.disablePowerOff) || !self.disablePowerOff
                  message: a host whose power-off is disabled must be online
                - rule: "!has(oldSelf.bootMACAddress) || has(self.bootMACAddress) && self.bootMACAddress == oldSelf.bootMACAddress"
                  message: bootMACAddress can not be changed once it is set
              properties:
                online: {type: boolean}
                disablePowerOff: {type: boolean}
                externallyProvisioned: {type: boolean}
                bmc:
                  type: object
                  required: [address, credentialsName]
                  properties: {address: {type: string}, credentialsName: {type: string}, disableCertificateVerification: {type: boolean}}
                bootMACAddress: {maxLength: 17, type: string, pattern: "^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}$"}
                automatedCleaningMode: {type: string, enum: [metadata, disabled], default: metadata}
                preprovisioningNetworkDataName: {type: string}
                rootDeviceHints: {type: object, properties: {deviceName: {type: string}, serialNumber: {type: string}, wwn: {type: string}}}
                raid: {type: object, x-kubernetes-preserve-unknown-fields: true}
                customDeploy: {type: object, required: [method], properties: {method: {type: string}}}
                consumerRef:
                  type: object
                  properties: {apiVersion: &text {type: string}, kind: *text, namespace: *text, name: *text, uid: *text}
                image:
                  type: object
                  required: [url]
                  x-kubernetes-validations:
                    - rule: self.url.matches('^(https?|ftp|gopher|oci)://')
                      message: the URL's scheme is not allowed
                    - rule: self.url.startsWith('oci://') != has(self.checksum)
                      message: an oci image takes no checksum, and any other needs one
                  properties:
                    url: {type: string, maxLength: 4096}
                    checksum: *text
                    checksumType: {type: string, enum: [md5, sha256, sha512, auto]}
                    format: {type: string, enum: [raw, qcow2, vdi, vmdk, live-iso]}
                userData: &secret {type: object, properties: {name: *text, namespace: *text}}
                metaData: *secret
                networkData: *secret
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: hardwaredata.metal3.io}
spec:
  group: metal3.io
  scope: Namespaced
  names: {kind: HardwareData, plural: hardwaredata}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
