// Package kube tests the chart, the reconciler and the workloads on a real
// kube-apiserver. Its tests carry the build tag real.
package kube
