package ovnk

import (
	"context"
	"errors"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// memberLabel, followed by a group's name, puts a pod in the group.
const memberLabel = "security-group.metalbus.io/"

// closed lets nothing in to a pod that has no group, as with a host.
func closed(namespace, subnet string) object {
	return object{
		kind: policies, namespace: namespace, name: "metalbus-closed", stamps: stamps{subnetLabel: subnet},
		spec: fields{"podSelector": fields{}, "policyTypes": []any{"Ingress"}},
	}
}

func policyFor(g fabric.Group) fields {
	member := fields{"key": memberLabel + g.Name, "operator": "Exists"}
	spec := fields{"podSelector": fields{"matchExpressions": []any{member}}, "policyTypes": []any{"Ingress"}}
	if len(g.Egress) > 0 {
		spec["policyTypes"] = []any{"Ingress", "Egress"}
	}
	if rules := policyRules(g.Ingress, "from"); rules != nil {
		spec["ingress"] = rules
	}
	if rules := policyRules(g.Egress, "to"); rules != nil {
		spec["egress"] = rules
	}
	return spec
}

// Omits implements fabric.PartialGroups.
func (*Driver) Omits(protocol string) bool { return protocol == "icmp" }

// policyRules leaves out ICMP. A policy cannot name it, and a rule without ports would open everything.
func policyRules(rules []fabric.Rule, peers string) (all []any) {
	for _, r := range rules {
		rule := fields{peers: []any{fields{"ipBlock": fields{"cidr": r.Peer.String()}}}}
		switch r.Protocol {
		case "all":
		case "tcp", "udp":
			port := fields{"protocol": strings.ToUpper(r.Protocol)}
			if r.PortFrom != 0 {
				port["port"] = int64(r.PortFrom)
			}
			if r.PortTo > r.PortFrom {
				port["endPort"] = int64(r.PortTo)
			}
			rule["ports"] = []any{port}
		default:
			continue
		}
		all = append(all, rule)
	}
	return all
}

// EnsureGroup puts the group's policy in the namespace of each subnet that still has one.
func (d *Driver) EnsureGroup(ctx context.Context, g fabric.Group) (err error) {
	for _, subnet := range g.Subnets {
		namespace, ours, problem := d.find(ctx, d.namespaceOf(subnet, g.Network.ID))
		if ours && namespace.GetDeletionTimestamp() == nil {
			_, problem = d.ensure(ctx, object{kind: policies, namespace: namespace.GetName(), name: d.nameFor(g.ID), stamps: stamps{groupLabel: g.ID}, spec: policyFor(g)})
		}
		err = errors.Join(err, problem)
	}
	return err
}

// RemoveGroup deletes the group's policies, wherever they are.
func (d *Driver) RemoveGroup(ctx context.Context, g fabric.Group) error {
	all, err := d.list(ctx, policies, stamps{groupLabel: g.ID})
	for i := range all {
		// A copy that someone made under another name is theirs.
		if all[i].GetName() == d.nameFor(g.ID) {
			err = errors.Join(err, d.delete(ctx, policies, &all[i]))
		}
	}
	return err
}
