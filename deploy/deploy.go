// Package deploy holds the ways to install Metalbus: a Helm chart, plain
// manifests and a systemd unit.
package deploy

//go:generate sh -c "{ echo '# Made by `go generate ./deploy`. Do not edit.'; go run ../cmd/metalbus kube render; } >kubernetes/workloads.yaml"
