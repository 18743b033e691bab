apiVersion: v2
name: metalbus
description: A bare-metal cloud driven by events
type: application
version: 0.2.0
# The pods use the sleep action of preStop.
kubeVersion: ">=1.30.0-0"
