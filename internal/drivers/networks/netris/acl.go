package netris

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

const permit, deny word = "permit", "deny"

type portRange struct{ from, to number }

var (
	anyPort = portRange{1, 65535}
	// clientPorts are those that systems pick for outgoing connections.
	clientPorts = portRange{32768, 65535}
	anywhere    = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
)

// acl is one ACL entry. With reverse, Netris adds its mirror image: for TCP
// without SYN, and for anything else as it is.
type acl struct {
	action             word
	protocol           word
	src, dst           netip.Prefix
	srcPorts, dstPorts portRange
	reverse            bool
}

func permitOf(r fabric.Rule, src, dst netip.Prefix) acl {
	p := acl{action: permit, protocol: word(r.Protocol), src: src, dst: dst, srcPorts: anyPort, dstPorts: anyPort}
	if r.PortFrom != 0 && p.hasPorts() {
		p.dstPorts = portRange{number(r.PortFrom), number(r.PortTo)}
	}
	return p
}

// denial drops everything between the two, both ways.
func denial(own, peer netip.Prefix) acl {
	return acl{action: deny, protocol: "all", src: own, dst: peer, srcPorts: anyPort, dstPorts: anyPort, reverse: true}
}

func (p acl) hasPorts() bool { return p.protocol == "tcp" || p.protocol == "udp" }

// withReplies never mirrors the protocol all, which would open every port the
// other way. UDP is mirrored only for the given source ports, for the same reason.
func (p acl) withReplies(udpPorts portRange) (permits []acl) {
	if p.protocol == "all" || p.protocol == "udp" && udpPorts != anyPort {
		permits = append(permits, p)
	}
	for _, protocol := range []word{"tcp", "udp", "icmp"} {
		if p.protocol != protocol && p.protocol != "all" {
			continue
		}
		mirrored := p
		mirrored.protocol, mirrored.reverse = protocol, true
		if protocol == "udp" {
			mirrored.srcPorts = udpPorts
		}
		permits = append(permits, mirrored)
	}
	return permits
}

// established is 1 only where the mirror image is wanted and has no SYN. For
// another protocol it too mirrors, as reverse does, and Netris's own client sends 0.
func (p acl) established() number {
	if p.reverse && p.protocol == "tcp" {
		return 1
	}
	return 0
}

// aclOwner starts the name of each entry that a port's own rules decide.
func aclOwner(port number) string { return fmt.Sprintf("%sport-%d", namePrefix, port) }

// pairOwner starts the name of each entry between two ports.
func pairOwner(one, other number) string {
	return fmt.Sprintf("%s-%d", aclOwner(min(one, other)), max(one, other))
}

// otherOfPair gives the second port of a pairOwner that has this one.
func otherOfPair(owner string, port number) (other number, ok bool) {
	first, second, _ := strings.Cut(strings.TrimPrefix(owner, namePrefix+"port-"), "-")
	one, _ := strconv.Atoi(first)
	two, _ := strconv.Atoi(second)
	other = number(one+two) - port
	return other, (number(one) == port || number(two) == port) && owner == pairOwner(port, other)
}

func (p acl) name(owner string, vpc number) string {
	sum := sha256.Sum256(fmt.Append(nil, vpc, p.protocol, p.src, p.dst, p.srcPorts, p.dstPorts, p.reverse, p.established()))
	return fmt.Sprintf("%s_%x", owner, sum[:8])
}

// byName names an owner's entries.
func byName(owner string, vpc number, acls ...acl) map[string]acl {
	named := map[string]acl{}
	for _, p := range acls {
		named[p.name(owner, vpc)] = p
	}
	return named
}

func (p acl) body(name string, vpc number) object {
	body := object{
		"name": name, "vpc": reference(vpc), "action": p.action, "proto": p.protocol, "established": p.established(), "reverse": "no",
		"src_prefix": p.src, "src_port_from": fmt.Sprint(p.srcPorts.from), "src_port_to": fmt.Sprint(p.srcPorts.to), "src_port_group": 0,
		"dst_prefix": p.dst, "dst_port_from": fmt.Sprint(p.dstPorts.from), "dst_port_to": fmt.Sprint(p.dstPorts.to), "dst_port_group": 0,
		"comment": "", "valid_until": nil,
	}
	if p.reverse {
		body["reverse"] = "yes"
	}
	// For ICMP it is its absence that means every type.
	if p.protocol != "icmp" {
		body["icmp_type"] = 1
	}
	return body
}

// aclRow is an entry as it is read, which is not as it is written.
type aclRow struct {
	named
	Action      word   `json:"action"`
	Protocol    word   `json:"protocol"`
	Reverse     word   `json:"reverse"`
	Established number `json:"established"`
	Src         word   `json:"src_prefix"`
	SrcLength   number `json:"src_length"`
	SrcFrom     number `json:"src_port_from"`
	SrcTo       number `json:"src_port_to"`
	Dst         word   `json:"dst_prefix"`
	DstLength   number `json:"dst_length"`
	DstFrom     number `json:"dst_port_from"`
	DstTo       number `json:"dst_port_to"`
}

func (r aclRow) key() string {
	owner, _, _ := strings.Cut(string(r.Name), "_")
	return owner
}

func (r aclRow) acl() acl {
	got := acl{
		action: r.Action, protocol: r.Protocol, reverse: r.Reverse == "yes", srcPorts: anyPort, dstPorts: anyPort,
		src: netip.PrefixFrom(r.Src.prefix().Addr(), int(r.SrcLength)), dst: netip.PrefixFrom(r.Dst.prefix().Addr(), int(r.DstLength)),
	}
	if got.hasPorts() {
		got.srcPorts, got.dstPorts = portRange{r.SrcFrom, r.SrcTo}, portRange{r.DstFrom, r.DstTo}
	}
	return got
}

// isIn tells a row's VPC by its name, as Netris does not list it.
func (r aclRow) isIn(vpc number) bool { return r.acl().name(r.key(), vpc) == string(r.Name) }

func (r aclRow) is(want acl) bool {
	return r.acl() == want && (want.reverse || r.Established == 0)
}

// setACLs adds before it removes, so that what both old and new rules allow never
// stops. Denials are added first. If it could not add, it still removes permits.
func (p pass) setACLs(ctx context.Context, have []aclRow, missing map[string]acl, vpc number) error {
	var altered []number
	unwanted := map[word][]number{}
	for _, r := range have {
		switch want, ok := missing[string(r.Name)]; {
		case !ok && r.Action == deny:
			unwanted[deny] = append(unwanted[deny], r.ID)
		case !ok:
			unwanted[permit] = append(unwanted[permit], r.ID)
		case r.is(want):
			delete(missing, string(r.Name))
		default:
			altered = append(altered, r.ID)
		}
	}
	err := p.removeACLs(ctx, altered)
	for _, action := range []word{deny, permit} {
		for name, want := range missing {
			if err == nil && want.action == action {
				_, err = p.write(ctx, http.MethodPost, aclPath, want.body(name, vpc))
			}
		}
	}
	if err := errors.Join(err, p.removeACLs(ctx, unwanted[permit])); err != nil {
		return err
	}
	return p.removeACLs(ctx, unwanted[deny])
}

func (p pass) removeACLs(ctx context.Context, ids []number) (err error) {
	if len(ids) > 0 {
		_, err = p.write(ctx, http.MethodDelete, aclPath, object{"id": ids})
	}
	return err
}
