package netris

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

const (
	natPath = "/api/v2/nat"

	dnat, snat word = "DNAT", "SNAT"

	// systemVPC is the public side of all NAT. It is always the first, while the
	// flag of the default VPC can be moved to another.
	systemVPC number = 1
)

// natRule is what a NAT rule does.
type natRule struct {
	action       word
	src, dst, to netip.Prefix
}

// natRulesFor gives a forwarded address an SNAT rule too, for its target's own connections.
func natRulesFor(t fabric.Translation) []natRule {
	external := single(t.External)
	if !t.Target.IsValid() {
		return []natRule{{action: snat, src: t.Network.CIDR, dst: anywhere, to: external}}
	}
	target := single(t.Target)
	return []natRule{
		{action: dnat, src: anywhere, dst: external, to: target},
		{action: snat, src: target, dst: anywhere, to: external},
	}
}

func (r natRule) body(name string, site int, vpc named) object {
	body := object{
		"name": name + "_" + strings.ToLower(string(r.action)), "comment": "", "site": reference(site), "vpc": vpc,
		"state": "enabled", "action": r.action, "protocol": "all", "pool": false, "portGroup": "",
		"sourceAddress": r.src, "sourcePort": "1-65535", "destinationAddress": r.dst, "destinationPort": "1-65535",
	}
	if r.action == dnat {
		body["dnatToIP"], body["dnatToPort"] = r.to, ""
	} else {
		body["snatToIP"], body["snatToPool"] = r.to, ""
	}
	return body
}

type natRow struct {
	named
	VPC      named `json:"vpc"`
	State    word  `json:"state"`
	Action   word  `json:"action"`
	Protocol word  `json:"protocol"`
	Src      word  `json:"sourceAddress"`
	Dst      word  `json:"destinationAddress"`
	DNATTo   word  `json:"dnatToIP"`
	SNATTo   word  `json:"snatToIP"`
}

func (r natRow) key() string {
	owner, _, _ := strings.Cut(string(r.Name), "_")
	return owner
}

func (r natRow) rule() natRule {
	rule := natRule{action: word(strings.ToUpper(string(r.Action))), src: r.Src.prefix(), dst: r.Dst.prefix(), to: r.SNATTo.prefix()}
	if rule.action == dnat {
		rule.to = r.DNATTo.prefix()
	}
	return rule
}

func (r natRow) uses(external netip.Prefix) bool {
	rule := r.rule()
	return rule.action == dnat && rule.dst == external || rule.action == snat && rule.to == external
}

// sortOutNAT gives the rows that must go and the rules that must be made.
func sortOutNAT(have []natRow, want []natRule, vpc number) (unwanted []natRow, missing []natRule) {
	missing = slices.Clone(want)
	for _, r := range have {
		// Some versions do not tell a rule's VPC.
		whole := r.State == "enabled" && r.Protocol == "all" && (r.VPC.ID == vpc || r.VPC.ID == 0)
		if n := slices.Index(missing, r.rule()); n >= 0 && whole {
			missing = slices.Delete(missing, n, n+1)
		} else {
			unwanted = append(unwanted, r)
		}
	}
	return unwanted, missing
}

// outside is all that Netris has on external addresses.
type outside struct {
	addresses table[ipamRow]
	rules     table[natRow]
}

func (p pass) readOutside(ctx context.Context) (o outside, err error) {
	if o.addresses, err = read[table[ipamRow]](ctx, p, inVPC(subnetsPath, systemVPC)); err != nil {
		return o, err
	}
	o.rules, err = read[table[natRow]](ctx, p, natPath)
	return o, err
}

func (o outside) checkFree(external netip.Prefix, name string) error {
	for r := range o.addresses.all {
		if r.key() != name && r.Prefix.prefix() == external {
			return fmt.Errorf("%s is held by the IPAM subnet %s", external.Addr(), r.named)
		}
	}
	for r := range o.rules.all {
		if r.key() != name && r.uses(external) {
			return fmt.Errorf("%s is used by the NAT rule %s", external.Addr(), r.named)
		}
	}
	return nil
}

// EnsureTranslation makes a /32 for the address in the System VPC, and NAT
// rules in the VPC of the private address.
func (d *Driver) EnsureTranslation(ctx context.Context, t fabric.Translation) error {
	if err := d.translating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.translating.Release(1)
	return d.ensure(func(p pass) error { return p.translate(ctx, t) })
}

func (p pass) translate(ctx context.Context, t fabric.Translation) error {
	name, external := nameFor(t.ID), single(t.External)
	vpc, err := p.vpcOf(ctx, t.Network)
	if err != nil {
		return err
	}
	o, err := p.readOutside(ctx)
	if err != nil {
		return err
	}
	unwanted, missing := sortOutNAT(o.rules[name], natRulesFor(t), vpc.ID)
	former := slices.DeleteFunc(slices.Clone(o.addresses[name]), func(r ipamRow) bool { return r.Prefix.prefix() == external })
	if len(unwanted)+len(missing)+len(former) == 0 && len(o.addresses[name]) == 1 {
		return nil
	}
	if err := o.checkFree(external, name); err != nil {
		return err
	}
	if err := p.untranslate(ctx, unwanted, former); err != nil {
		return err
	}
	if err := p.ensureRange(ctx, ipamRange{vpc: systemVPC, name: name, prefix: external, purpose: "nat"}); err != nil {
		return fmt.Errorf("reserve %s, which must lie in an allocation of Netris's System VPC: %w", t.External, err)
	}
	for _, rule := range missing {
		if _, err := p.write(ctx, http.MethodPost, natPath, rule.body(name, p.settings.SiteID, vpc)); err != nil {
			return err
		}
	}
	return nil
}

// RemoveTranslation leaves tracked connections to Netris, which has no call for them.
func (d *Driver) RemoveTranslation(ctx context.Context, id string) error {
	o, err := d.live().readOutside(ctx)
	if err != nil {
		return err
	}
	return d.live().untranslate(ctx, o.rules[nameFor(id)], o.addresses[nameFor(id)])
}

func (p pass) untranslate(ctx context.Context, rules []natRow, addresses []ipamRow) error {
	if err := remove(ctx, p, natPath, rules...); err != nil {
		return err
	}
	return remove(ctx, p, subnetPath, addresses...)
}
