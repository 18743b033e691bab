apiVersion: v2
name: metalbus
description: A bare-metal cloud driven by events
type: application
version: 0.1.0
