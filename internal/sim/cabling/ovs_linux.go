package cabling

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

const (
	switchBridge = "rack"
	trunkBridge  = "br-trunk"
	// ovsPatience is how long, in seconds, ovs-vsctl waits for the daemons.
	ovsPatience = "120"
)

func (r *Rack) ovsDir(place string) string { return filepath.Join(r.dir, "ovs-"+place) }

// OVSDB is the database socket of the switch or the gateway, as Open vSwitch writes it.
func (r *Rack) OVSDB(place string) string { return "unix:" + filepath.Join(r.ovsDir(place), "db.sock") }

// ovsCommand keeps a program away from any Open vSwitch of the real machine.
func (r *Rack) ovsCommand(ctx context.Context, place, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = os.Environ()
	for _, name := range []string{"OVS_RUNDIR", "OVS_LOGDIR", "OVS_DBDIR", "OVS_SYSCONFDIR"} {
		cmd.Env = append(cmd.Env, name+"="+r.ovsDir(place))
	}
	return cmd
}

// Vsctl runs ovs-vsctl on the switch or the gateway, and returns what it prints.
func (r *Rack) Vsctl(ctx context.Context, place string, args ...string) (string, error) {
	args = append([]string{"--db=" + r.OVSDB(place), "--retry", "--timeout=" + ovsPatience, "-vconsole:err", "-vsyslog:off"}, args...)
	out, err := r.ovsCommand(ctx, place, "ovs-vsctl", args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("ovs-vsctl on the %s (logs are in %s): %w: %s", place, r.ovsDir(place), err, out)
	}
	return string(out), nil
}

// DropCachedFlows has Open vSwitch, if the rack has it, treat the next packet by its present
// settings. By itself it renews its cache of flows a moment after it has reported a change
// as made. A test calls this between a change and a packet that the change forbids.
func (r *Rack) DropCachedFlows(ctx context.Context) error {
	sockets, err := filepath.Glob(filepath.Join(r.ovsDir("*"), "ovs-vswitchd.*.ctl"))
	for _, socket := range sockets {
		purge := r.ovsCommand(ctx, SwitchPlace, "ovs-appctl", "-vsyslog:off", "--target="+socket, "revalidator/purge")
		if out, err := purge.CombinedOutput(); err != nil {
			return fmt.Errorf("drop the cached flows at %s: %w: %s", socket, err, out)
		}
	}
	return err
}

// startOVS starts Open vSwitch in a place, with one bridge that config fills.
func (r *Rack) startOVS(ctx context.Context, place, bridge string, config []string) error {
	// Without this, the bridge would never appear.
	tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("a rack with Open vSwitch needs root: %w", err)
	}
	tun.Close()
	dir := r.ovsDir(place)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	database := filepath.Join(dir, "conf.db")
	if out, err := r.ovsCommand(ctx, place, "ovsdb-tool", "create", database).CombinedOutput(); err != nil {
		return fmt.Errorf("create the %s's database (is Open vSwitch installed?): %w: %s", place, err, out)
	}
	// With --detach each returns once it is ready.
	common := []string{"--detach", "--no-chdir", "--log-file", "-vconsole:off", "-vsyslog:off"}
	for _, daemon := range [][]string{
		{"ovsdb-server", database, "--remote=p" + r.OVSDB(place)},
		{"ovs-vswitchd", r.OVSDB(place), "--disable-system"},
	} {
		cmd := r.ovsCommand(ctx, place, daemon[0], append(daemon[1:], common...)...)
		err := r.places[place].start(cmd)
		if err == nil {
			err = cmd.Wait()
		}
		if err == nil && daemon[0] == "ovsdb-server" {
			_, err = r.Vsctl(ctx, place, "--no-wait", "init")
		}
		if err != nil {
			return fmt.Errorf("start %s on the %s (logs are in %s): %w", daemon[0], place, dir, err)
		}
	}
	_, err = r.Vsctl(ctx, place, append([]string{"add-br", bridge, "--", "set", "bridge", bridge, "datapath_type=netdev"}, config...)...)
	return err
}

func addPort(bridge, port string, vlan int) []string {
	return []string{"--", "add-port", bridge, port, "tag=" + strconv.Itoa(vlan), "vlan_mode=access"}
}

func (r *Rack) bootSwitch(ctx context.Context) error {
	config := append(addPort(switchBridge, provisioningCable, ProvisioningVLAN), "--", "add-port", switchBridge, trunk)
	for _, port := range r.switchPorts() {
		config = append(config, addPort(switchBridge, port, ParkingVLAN)...)
		config = append(config, "protected=true")
	}
	return r.startOVS(ctx, SwitchPlace, switchBridge, config)
}

// bootTrunk gives the gateway its end of the trunk, and a leg in the provisioning VLAN.
func (r *Rack) bootTrunk(ctx context.Context) error {
	if err := r.end(Gateway, trunk).up(); err != nil {
		return err
	}
	config := append(addPort(trunkBridge, provisioningLink, ProvisioningVLAN),
		"--", "set", "interface", provisioningLink, "type=internal", "mac="+strconv.Quote(gatewayProvisioningMAC.String()),
		"--", "add-port", trunkBridge, trunk)
	return r.startOVS(ctx, Gateway, trunkBridge, config)
}
