package ovs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// flowTable is how a bridge takes rules.
type flowTable struct {
	// server is empty if it takes none.
	server     ovsdb.Address
	datapathID string
	// flaw says why its hosts are not held back, if they are not.
	flaw string
}

func (s *Switch) flowTable(c *ovsdb.Conn) (flowTable, error) {
	rows, err := ovsdb.Transact[row](c,
		ovsdb.Select("Bridge", ovsdb.Where("name", s.Bridge), "controller", "protocols", "datapath_id"),
		ovsdb.Select("Controller", ovsdb.EveryRow, "_uuid", "target"),
		ovsdb.Select("Open_vSwitch", ovsdb.EveryRow, "other_config"),
	)
	if err != nil {
		return flowTable{}, err
	}
	if len(rows[0]) == 0 {
		return flowTable{}, errNoBridge
	}
	b := rows[0][0]
	if len(b.Protocols) > 0 && !slices.Contains(b.Protocols, openFlowName) {
		return flowTable{flaw: "add " + openFlowName + " to the protocols of bridge " + s.Bridge}, nil
	}
	t := flowTable{datapathID: b.DatapathID.One()}
	server, flaw := s.findOpenFlow(slices.DeleteFunc(rows[1], func(r row) bool { return !slices.Contains(b.Controllers, r.UUID) }))
	if server != (ovsdb.Address{}) {
		s.rulesAt.Store(&server)
	}
	if t.flaw = flaw; flaw == "" {
		t.server = server
	}
	if limit := ovsdb.Set[row](rows[2]).One().OtherConfig["vlan-limit"]; limit != "" && limit != "1" {
		t.flaw = cmp.Or(t.flaw, "rules cannot see a second VLAN tag, so remove other_config:vlan-limit")
	}
	return t, nil
}

// findOpenFlow opens no port itself: only the site knows who can reach one. A socket that
// is missing comes with a flaw, as it is also missing while ovs-vswitchd is stopped.
func (s *Switch) findOpenFlow(controllers []row) (server ovsdb.Address, flaw string) {
	if s.OpenFlow != "" {
		return s.openFlow, ""
	}
	if s.database.Network == "unix" {
		path := filepath.Join(filepath.Dir(s.database.Target), s.Bridge+".mgmt")
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			flaw = "there is no socket " + path + ", so start ovs-vswitchd or set ovs.openflow"
		}
		return ovsdb.Address{Network: "unix", Target: path}, flaw
	}
	host, _, _ := net.SplitHostPort(s.database.Target)
	for _, controller := range controllers {
		listener, passive := strings.CutPrefix(controller.Target, "ptcp:")
		port, ip, _ := strings.Cut(listener, ":")
		if passive && slices.Contains([]string{"", "0.0.0.0", "::", host}, strings.Trim(ip, "[]")) {
			return ovsdb.Address{Network: "tcp", Target: net.JoinHostPort(host, cmp.Or(port, "6653"))}, ""
		}
	}
	return server, fmt.Sprintf("it takes no OpenFlow at %s, so run `ovs-vsctl set-controller %s ptcp:6653:ADDRESS` there, or set ovs.openflow", host, s.Bridge)
}

func (t flowTable) commit(ctx context.Context, changes [][]byte) error {
	if t.server == (ovsdb.Address{}) {
		return nil
	}
	if err := commit(ctx, t.server, t.datapathID, changes); err != nil {
		return fmt.Errorf("OpenFlow at %s: %w", t.server, err)
	}
	return nil
}

// Unguarded implements fabric.Switch.
func (s *Switch) Unguarded(ctx context.Context) (why string, err error) {
	err = s.session(ctx, func(c *ovsdb.Conn) error {
		t, err := s.flowTable(c)
		why = t.flaw
		return errors.Join(err, t.commit(ctx, nil))
	})
	return why, err
}

// The ways in which guard treats the rules that a port has.
const (
	addRules     = false
	replaceRules = true
)

// guard gives each of some members its rules, in one step that loses no frame.
func (s *Switch) guard(ctx context.Context, c *ovsdb.Conn, rules map[string][]match, replace bool) error {
	t, err := s.flowTable(c)
	if err != nil || t.server == (ovsdb.Address{}) {
		return err
	}
	var deletions, additions [][]byte
	for name, matches := range rules {
		if replace {
			deletions = append(deletions, deleteRules(cookie(name)))
		}
		if len(matches) == 0 {
			continue
		}
		rows, err := ovsdb.Transact[row](c, ovsdb.Select("Interface", ovsdb.Where("name", name), "ofport", "error"))
		if err != nil {
			return err
		}
		device := ovsdb.Set[row](rows[0]).One()
		if device.Number.One() < 1 {
			return fmt.Errorf("port %s cannot be guarded, as ovs-vswitchd has not opened it: %s", name, cmp.Or(device.Error.One(), "is it running?"))
		}
		for _, m := range matches {
			additions = append(additions, dropRule(cookie(name), inPort(device.Number.One()).and(m)))
		}
	}
	return t.commit(ctx, append(deletions, additions...))
}

// cookie marks the rules of one member. It starts with 0x6d62, which is "mb".
func cookie(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(append([]byte("mb"), sum[:6]...))
}
