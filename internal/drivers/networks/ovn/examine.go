package ovn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// echoWithin is how long a chassis has to show that it follows the databases.
const echoWithin = 10 * time.Second

// newestFeature is a key that a chassis has in its other_config from oldestVersion on.
// It does not tell its version.
const newestFeature = "ct-label-flush"

// survey is what Examine has seen.
type survey struct {
	// options are NB_Global's.
	options ovsdb.Map
	// change is a number that was given to the northbound database, and passedOn the last
	// that ovn-northd has copied. echoes has the last that each chassis has put in force.
	change, passedOn int64
	echoes           map[string]int64
	// chassis has the other_config of those that are registered.
	chassis  map[string]ovsdb.Map
	gateways []machine
}

// machine is a gateway's own database.
type machine struct {
	bridges, ports, interfaces []record
	err                        error
}

// Examine implements fabric.Examiner. It looks for what OVN accepts and silently does not do.
// As the one call that comes every minute, it also rations the learning of MACs.
func (d *Driver) Examine(ctx context.Context) ([]events.Finding, error) {
	found, switchesErr := d.leaves.Examine(ctx)
	seen, err := d.survey(ctx)
	if err == nil {
		found = append(found, d.site.judge(seen)...)
		err = d.rationLearning(ctx)
	}
	return found, errors.Join(switchesErr, err)
}

func (d *Driver) survey(ctx context.Context) (survey, error) {
	seen := survey{echoes: map[string]int64{}, chassis: map[string]ovsdb.Map{}, gateways: make([]machine, len(d.site.Gateways))}
	// A dead ovn-controller stays registered. Only a change shows it, and this one is empty.
	global, err := d.site.north.transact(ctx, countChange, selectGlobal)
	if err != nil {
		return seen, err
	}
	seen.options, seen.change = first(global[1]).Options, first(global[1]).Change
	deadline := time.Now().Add(echoWithin)
	brief, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var asking sync.WaitGroup
	for i, db := range d.site.gatewayDatabases {
		asking.Go(func() { seen.gateways[i] = readMachine(brief, db) })
	}
	reads := []ovsdb.Op{ovsdb.Select("SB_Global", ovsdb.EveryRow, "nb_cfg"), selectFollow, ovsdb.Select("Chassis", ovsdb.EveryRow, "name", "other_config")}
	err = d.site.south.poll(ctx, reads, func(found [][]record) bool {
		seen.passedOn = first(found[0]).Change
		for _, c := range found[1] {
			seen.echoes[c.Name] = c.Change
		}
		for _, c := range found[2] {
			seen.chassis[c.Name] = c.OtherConfig
		}
		lags := func(name string) bool { return seen.chassis[name] != nil && seen.echoes[name] < seen.change }
		return time.Now().After(deadline) || seen.passedOn >= seen.change && !slices.ContainsFunc(d.site.members(), lags)
	})
	asking.Wait()
	return seen, err
}

func readMachine(ctx context.Context, db database) machine {
	found, err := db.transact(ctx,
		ovsdb.Select("Bridge", ovsdb.EveryRow, "name", "ports"),
		ovsdb.Select("Port", ovsdb.EveryRow, "_uuid", "interfaces", "external_ids"),
		ovsdb.Select("Interface", ovsdb.EveryRow, "_uuid", "type", "link_state", "bfd_status"))
	if err != nil {
		return machine{err: err}
	}
	return machine{bridges: found[0], ports: found[1], interfaces: found[2]}
}

// anyInterface reports whether a port that is picked has an interface that passes.
func (m machine) anyInterface(picked, passes func(record) bool) bool {
	return slices.ContainsFunc(m.ports, func(port record) bool {
		return picked(port) && slices.ContainsFunc(m.interfaces, func(i record) bool { return slices.Contains(port.Interfaces, i.UUID) && passes(i) })
	})
}

// hasLink reports whether a cable of the bridge is up. One of a bond is enough.
func (m machine) hasLink(bridge string) bool {
	return m.anyInterface(
		func(port record) bool {
			return slices.ContainsFunc(m.bridges, func(b record) bool { return b.Name == bridge && slices.Contains(b.Ports, port.UUID) })
		},
		func(i record) bool {
			return slices.Contains([]string{"", "system", "dpdk", "afxdp"}, i.Type) && i.LinkState.One() == "up"
		})
}

// misses reports whether BFD runs on the tunnel to a chassis, and gets no answer. It
// does not run until there is a network.
func (m machine) misses(chassis string) bool {
	return m.anyInterface(
		func(port record) bool { return strings.HasPrefix(port.ExternalIDs["ovn-chassis-id"], chassis+"@") },
		func(i record) bool { return i.BFD["forwarding"] == "false" })
}

// bridgeOf gives the bridge that a chassis maps a physical network to, or nothing.
func bridgeOf(chassis ovsdb.Map, physicalNetwork string) string {
	for mapping := range strings.SplitSeq(chassis["ovn-bridge-mappings"], ",") {
		if bridge, ok := strings.CutPrefix(mapping, physicalNetwork+":"); ok {
			return bridge
		}
	}
	return ""
}

func (s site) judge(seen survey) (all []events.Finding) {
	if err := checkVersion(seen.options); err != nil {
		all = append(all, events.Finding{
			Reason: "OVNTooOld", Severity: events.SeverityCritical, Problem: err.Error() + ", so no network is built", Advice: "upgrade OVN, and start ovn-northd",
		})
	}
	if seen.passedOn < seen.change {
		return append(all, events.Finding{
			Reason: "NorthdDown", Severity: events.SeverityCritical,
			Problem: "ovn-northd passes no change on to the gateways, so no host can be attached and no rule changed",
			Advice:  "start it, and check that it uses the databases in the manager's settings",
		})
	}
	for i, name := range s.members() {
		subject, found := "witness "+name, s.judgeWitness(seen)
		if i < len(s.Gateways) {
			subject, found = "gateway "+name, s.judgeGateway(seen, i)
		}
		if config := seen.chassis[name]; config != nil && config[newestFeature] == "" {
			found = append(found, events.Finding{
				Reason: "OVNTooOld", Severity: events.SeverityCritical,
				Problem: "its ovn-controller is older than " + oldestVersion + ", and may pass over rules that it cannot read", Advice: "upgrade OVN there",
			})
		}
		for _, f := range found {
			f.Subject = subject
			all = append(all, f)
		}
	}
	return all
}

// absence says why a chassis takes no part, or nothing.
func (s site) absence(seen survey, name string) string {
	watchers, missing := 0, 0
	for i, m := range seen.gateways {
		if other := s.Gateways[i].Chassis; other != name && m.err == nil && seen.echoes[other] >= seen.change {
			if watchers++; m.misses(name) {
				missing++
			}
		}
	}
	switch {
	case seen.chassis[name] == nil:
		return "no chassis of that name is registered"
	case seen.echoes[name] < seen.change:
		return "its ovn-controller does not follow the southbound database"
	case missing > 0 && missing == watchers:
		return "no other gateway hears it through their tunnel"
	}
	return ""
}

const checkChassis = "check its ovn-controller, its system-id, and that Geneve (UDP 6081) passes between the chassis"

func (s site) judgeWitness(seen survey) []events.Finding {
	why := s.absence(seen, s.Witness)
	if why == "" {
		return nil
	}
	return []events.Finding{{
		Reason: "WitnessMissing", Severity: events.SeverityCritical,
		Problem: why + ", and a gateway that is left alone stands down, so the loss of one may stop all routed traffic", Advice: checkChassis,
	}}
}

func (s site) judgeGateway(seen survey, i int) (all []events.Finding) {
	name, m := s.Gateways[i].Chassis, seen.gateways[i]
	if why := s.absence(seen, name); why != "" {
		all = append(all, events.Finding{
			Reason: "GatewayDown", Severity: events.SeverityCritical,
			Problem: why + ", so it can neither take over nor serve DHCP; if only its ovn-controller has ended, no other gateway takes over from it", Advice: checkChassis,
		})
	}
	config := seen.chassis[name]
	trunk, outside := bridgeOf(config, s.PhysicalNetwork), bridgeOf(config, s.Uplink.PhysicalNetwork)
	switch {
	case config == nil:
	case trunk == "" || outside == "":
		all = append(all, events.Finding{
			Reason: "GatewayUnmapped", Severity: events.SeverityCritical,
			Problem: fmt.Sprintf("it needs a bridge for each of the physical networks %q and %q, and drops their traffic while it is active", s.PhysicalNetwork, s.Uplink.PhysicalNetwork),
			Advice:  "add what is missing to its external_ids:ovn-bridge-mappings",
		})
	case m.err != nil && all == nil:
		all = append(all, events.Finding{
			Reason: "CannotTell", Severity: events.SeverityWarning,
			Problem: "its own database does not answer, so a cut uplink would go unseen: " + m.err.Error(), Advice: fmt.Sprintf("check gateways[%d].ovsdb", i),
		})
	case m.err == nil && !m.hasLink(outside):
		all = append(all, events.Finding{
			Reason: "UplinkDown", Severity: events.SeverityCritical,
			Problem: "no cable of its bridge " + outside + " has a link. OVN does not fail over for that, so the outside is lost while this gateway is active",
			Advice:  "mend the link. Until then put another gateway first in the manager's settings, or stop this one's Open vSwitch",
		})
	}
	return all
}
