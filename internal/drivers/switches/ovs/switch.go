package ovs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Switch is a bridge that hosts are cabled to. The site adds their ports.
type Switch struct {
	bridge
	isolationVLAN int
}

var _ fabric.Switch = (*Switch)(nil)

// NewSwitch contacts nothing. Isolated ports become protected ports in
// isolationVLAN, which no other port of any switch may be in.
func NewSwitch(s Settings, isolationVLAN int) (*Switch, error) {
	b, err := newBridge(s)
	if err != nil {
		return nil, err
	}
	return &Switch{bridge: b, isolationVLAN: isolationVLAN}, nil
}

// SetPort implements fabric.Switch.
func (s *Switch) SetPort(ctx context.Context, name string, to fabric.Access) error {
	want := access{vlan: cmp.Or(to.VLAN, s.isolationVLAN), protected: to.VLAN == 0 || to.SubnetID == ""}
	if !want.protected {
		want.subnetID, want.hostID = to.SubnetID, to.HostID
	}
	return s.session(ctx, func(c *conn) error {
		return s.change(c, name, func(p *port) ([]op, error) {
			if p == nil {
				return nil, fmt.Errorf("%w: %s", ErrNoPort, name)
			}
			if why := s.objection(p, to.HostID); why != "" {
				return nil, fmt.Errorf("port %s is left alone, as %s: check the host's local_link_connection", name, why)
			}
			return want.update(p), nil
		})
	})
}

// objection says why a port cannot be set for a host, if there is a reason.
func (s *Switch) objection(p *port, hostID string) string {
	host, subnet := p.ExternalIDs[hostKey], p.ExternalIDs[subnetKey]
	switch {
	case slices.Contains(s.Uplinks, p.Name):
		return "it is an uplink"
	case host != "" && host == hostID:
		return "" // Whatever was done to it since, it is this host's.
	case host != "":
		return fmt.Sprintf("it is on subnet %s for host %s", subnet, host)
	case subnet != "":
		return "it is the gateway's port on subnet " + subnet
	case len(p.Interfaces) != 1 || p.Interfaces[0] != p.device.UUID:
		return "it is a bond"
	case !slices.Contains([]string{"", "system", "dpdk", "afxdp"}, p.device.Type):
		return "it is of type " + p.device.Type
	case len(p.Trunks) > 0 || p.Mode.one() != "" && p.Mode.one() != "access":
		return "it is set up as a trunk"
	}
	return ""
}
