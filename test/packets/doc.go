// Package packets tests whole installations by what their hosts can send and
// receive. Its tests need root and the build tag real.
package packets
