// Package linux is the fabric manager that makes one Linux machine the gateway:
// a network is a network namespace, and a subnet a bridge in it.
//
// All state is in the kernel and the switches, under stamps. Memory holds only
// an index of those stamps, read at the start, and what DHCP and router
// advertisements have to say.
package linux
