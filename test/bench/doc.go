// Package bench measures Metalbus against baselines taken in the same run. Its
// files have the build tag bench; see docs/performance.md.
package bench
