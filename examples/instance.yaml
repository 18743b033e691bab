# One server on the tenant's default subnet. The simulated rack fetches no
# image; on real hardware, put in your image's URL and its sha256sum.
apiVersion: metalbus.io/v1
kind: Instance
metadata:
  name: web-1
spec:
  hostType: small
  image:
    url: http://images.example/debian.qcow2
    checksum: 599ffe37f6b2fc114fa90043e2c1b97439c9ac5b9cd3732e1ea3c89587b1adde
