// Package failover measures how long traffic stops when OVN's active gateway dies.
// It has the build tag bench, and needs root.
package failover
