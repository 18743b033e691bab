package netris

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

type portRange struct{ from, to number }

var (
	anyPort = portRange{1, 65535}
	// clientPorts are those that systems pick for outgoing connections.
	clientPorts = portRange{32768, 65535}
	anywhere    = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
)

// permit is one ACL entry. With reverse, Netris adds its mirror image: for TCP
// without SYN, and for anything else as it is.
type permit struct {
	protocol           word
	src, dst           netip.Prefix
	srcPorts, dstPorts portRange
	reverse            bool
}

func permitOf(r fabric.Rule, src, dst netip.Prefix) permit {
	p := permit{protocol: word(r.Protocol), src: src, dst: dst, srcPorts: anyPort, dstPorts: anyPort}
	if r.PortFrom != 0 && p.hasPorts() {
		p.dstPorts = portRange{number(r.PortFrom), number(r.PortTo)}
	}
	return p
}

func (p permit) hasPorts() bool { return p.protocol == "tcp" || p.protocol == "udp" }

// withReplies never mirrors the protocol all, which would open every port the
// other way. UDP is mirrored only for the given source ports, for the same reason.
func (p permit) withReplies(udpPorts portRange) (permits []permit) {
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
func (p permit) established() number {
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

func (p permit) name(owner string, vpc number) string {
	sum := sha256.Sum256(fmt.Append(nil, vpc, p.protocol, p.src, p.dst, p.srcPorts, p.dstPorts, p.reverse, p.established()))
	return fmt.Sprintf("%s_%x", owner, sum[:8])
}

func (p permit) body(name string, vpc number) object {
	body := object{
		"name": name, "vpc": reference(vpc), "action": "permit", "proto": p.protocol, "established": p.established(), "reverse": "no",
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

func (r aclRow) permit() permit {
	got := permit{
		protocol: r.Protocol, reverse: r.Reverse == "yes", srcPorts: anyPort, dstPorts: anyPort,
		src: netip.PrefixFrom(r.Src.prefix().Addr(), int(r.SrcLength)), dst: netip.PrefixFrom(r.Dst.prefix().Addr(), int(r.DstLength)),
	}
	if got.hasPorts() {
		got.srcPorts, got.dstPorts = portRange{r.SrcFrom, r.SrcTo}, portRange{r.DstFrom, r.DstTo}
	}
	return got
}

func (r aclRow) is(want permit) bool {
	return r.Action == "permit" && r.permit() == want && (want.reverse || r.Established == 0)
}
