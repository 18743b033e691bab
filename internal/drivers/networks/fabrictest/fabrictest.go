// Package fabrictest is the conformance suite for network managers. Which rules
// apply to one follows from the interfaces and traits that it has.
package fabrictest

import (
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

// rule is one test, on a world of type W.
type rule[W any] struct {
	name  string
	needs []need
	check func(W)
}

// need is something that a manager must offer for a rule to apply.
type need func(fabric.Networks) bool

func is[T any](m fabric.Networks) bool {
	_, ok := m.(T)
	return ok
}

func either(a, b need) need { return func(m fabric.Networks) bool { return a(m) || b(m) } }

func traits(m fabric.Networks) fabric.Traits {
	if ports, ok := m.(fabric.Ports); ok {
		return ports.Traits()
	}
	return fabric.Traits{}
}

func hasSegments(m fabric.Networks) bool {
	segments, ok := m.(fabric.Segments)
	if !ok {
		return false
	}
	first, _ := segments.SegmentRange()
	return first != 0
}

var (
	wires      need = is[fabric.Ports]
	translates need = is[fabric.Translations]
	audits     need = is[fabric.Auditor]
)

// Run checks the contract of package fabric. Each rule calls build for a manager
// on equipment of its own, and its hosts: host-1 to host-4, with two ports each.
func Run(t *testing.T, build func(*testing.T) (fabric.Networks, []cabling.Host)) {
	sample, _ := build(t)
	run(t, sample, contract, func(t *testing.T) *world {
		manager, hosts := build(t)
		return newWorld(t, hosts, func() fabric.Networks { return manager }, func() []string { return nil })
	})
}

func run[W any](t *testing.T, sample fabric.Networks, rules []rule[W], setUp func(*testing.T) W) {
	// Rules mostly wait, so more run at once than t.Parallel would allow.
	var running errgroup.Group
	running.SetLimit(6)
	for _, r := range rules {
		if !slices.ContainsFunc(r.needs, func(offered need) bool { return !offered(sample) }) {
			running.Go(func() error {
				t.Run(r.name, func(t *testing.T) { r.check(setUp(t)) })
				return nil
			})
		}
	}
	_ = running.Wait() // Rules fail through t.
}
