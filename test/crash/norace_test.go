//go:build !race

package crash

const pointStride = 1
