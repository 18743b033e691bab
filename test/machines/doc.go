// Package machines tests Metalbus on emulated servers, which real Ironic and its
// ramdisk agent image and erase. Its tests need root, test/rig/boot/install and
// the build tag machines.
package machines
