package ipv6

import (
	"net"

	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Listen opens the socket for Serve on a link of the thread's namespace, which takes
// CAP_NET_RAW. It is a packet socket because only the frame says which port asks:
// a DHCPv6 client may call itself anything.
func Listen(link *net.Interface) (net.PacketConn, error) {
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: protocolAt, Size: 1},
		bpf.JumpIf{Val: protocolICMP, SkipFalse: 2},
		bpf.LoadAbsolute{Off: payloadAt, Size: 1},
		bpf.JumpIf{Val: routerSolicitation, SkipTrue: 3, SkipFalse: 4},
		bpf.JumpIf{Val: protocolUDP, SkipFalse: 3},
		bpf.LoadAbsolute{Off: udpPortAt, Size: 2},
		bpf.JumpIf{Val: dhcpv6.DefaultServerPort, SkipFalse: 1},
		bpf.RetConstant{Val: maxPacket},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return nil, err
	}
	conn, err := packet.Listen(link, packet.Datagram, unix.ETH_P_IPV6, &packet.Config{Filter: filter})
	if err != nil {
		return nil, err
	}
	return conn, nil
}
