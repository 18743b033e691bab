package histories

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	length = 60
	// back names a network and its subnet, which have the same range in every tenant.
	back = "back"
	pool = "pool"
)

var (
	tenants = []string{dev.Tenant, "other"}
	names   = []string{"a", "b", "c"}
)

// history follows from its seed alone. How the services interleave does not.
type history struct {
	hosts, maxRepairs int
	layout            layout
	ops               []operation
	// lastFaults strike while everything is deleted.
	lastFaults []fault
}

type operation struct {
	sort, text string
	do         func(*run)
}

// dice makes a history's choices.
type dice struct {
	*rand.Rand
	hosts int
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }
func (d dice) host() string     { return fmt.Sprint("host-", 1+d.IntN(d.hosts)) }

func (d dice) instanceKey() resource.Key {
	return resource.KeyFor[*api.Instance](pick(d, tenants...), pick(d, names...))
}

type sort struct {
	name   string
	weight int
	// optional sorts are left out of some histories, so that the others go deeper.
	optional bool
	make     func(dice) (text string, do func(*run))
}

var sorts = []sort{
	{"apply", 22, false, dice.apply},
	{"delete", 8, false, dice.delete},
	{"re-create", 3, false, dice.recreate},
	{"repeat", 4, false, dice.repeat},
	{"fault", 14, false, dice.fault},
	{"pause", 14, false, dice.pause},
	{"rest", 1, false, func(dice) (string, func(*run)) { return "until all is as the model says", (*run).rest }},
	{"pool", 6, true, dice.pool},
	{"network", 3, true, dice.network},
	{"health", 10, true, dice.health},
	{"policy", 3, true, dice.policy},
	{"host", 4, true, dice.hostCommand},
	{"hardware", 5, true, dice.hardware},
	{"force", 3, true, dice.force},
}

// layout keeps together the services that call one part of the rack, so that a
// call tells whose it is.
func (d dice) layout() layout {
	if d.oneIn(3) {
		return layout{daemon.Services()}
	}
	l := layout{{service.Provisioning, service.HealthWatcher, service.Inventory}, {service.Networking, service.IPDiscovery}, {service.API}}
	for _, name := range []string{service.Remediation, service.Pools, service.Janitor} {
		n := d.IntN(len(l))
		l[n] = append(l[n], name)
	}
	l[d.hosts%len(l)] = append(l[d.hosts%len(l)], service.Accounting)
	return l
}

func generate(seed uint64) history {
	d := dice{Rand: rand.New(rand.NewPCG(seed, 0))}
	d.hosts = 3 + d.IntN(4)
	h := history{hosts: d.hosts, maxRepairs: 1 + d.IntN(2), layout: d.layout(), lastFaults: d.faults(5, 40)}
	add := func(s sort) {
		text, do := s.make(d)
		h.ops = append(h.ops, operation{s.name, text, do})
	}
	var urn []sort
	for _, s := range sorts {
		if s.optional && d.oneIn(3) {
			continue
		}
		urn = append(urn, slices.Repeat([]sort{s}, s.weight)...)
		if s.name == "policy" {
			add(s)
		}
	}
	for len(h.ops) < length {
		add(pick(d, urn...))
	}
	h.addCapacity(seed)
	return h
}
