//go:build race

package crash

// The race detector makes a life six times dearer, so it gets a sample of the
// points. `make test` runs them all without it.
const pointStride = 9
