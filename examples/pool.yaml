# Two like servers, kept at that number. Try: metalbus scale workers 3
apiVersion: metalbus.io/v1
kind: InstancePool
metadata:
  name: workers
spec:
  hostSets:
    - hostType: small
      replicas: 2
  instance:
    image:
      url: http://images.example/debian.qcow2
      checksum: 599ffe37f6b2fc114fa90043e2c1b97439c9ac5b9cd3732e1ea3c89587b1adde
    # A health policy may move a member to another host, which loses its disks.
    allowReplace: true
