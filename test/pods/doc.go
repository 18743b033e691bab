// Package pods tests the chart as real pods, by typing the commands of
// docs/kubernetes.md. Its tests carry the build tag pods, and run in the network
// of test/rig/node: use `make test-pods`.
package pods
