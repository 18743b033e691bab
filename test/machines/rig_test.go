//go:build machines

package machines

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const (
	// patience bounds a wait that spans a few boots on a busy processor.
	patience = 12 * time.Minute
	host     = "host-1"
	images   = "http://172.22.0.1:8080/images/"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

// rig is test/rig/boot with one machine, and the instance web-1.
type rig struct {
	t           *testing.T
	env         []string
	state, mode string
	// address is the instance's external one, and mark what it leaves on both disks.
	address, mark string
}

// start runs a rig until the test ends. Its logs stay until the next of that name.
func start(t *testing.T, name, mode string, env ...string) *rig {
	r := &rig{t: t, mode: mode, env: append(os.Environ(), "RIG_BOOT_NAME="+name, "RIG_BOOT_MODE="+mode, "RIG_BOOT_HOSTS=1")}
	r.env = append(r.env, env...)
	r.state = r.must("state")
	r.must("down")
	t.Cleanup(func() {
		history, _ := r.try("operator", "events") // Metalbus may never have started
		r.t = t
		r.must("down")
		assert.NoError(t, os.WriteFile(r.path("events.log"), []byte(history), 0o600))
		power, _ := os.ReadFile(r.path("power.log")) // nor the machine
		t.Logf("the logs are in %s\n%s", r.state, power)
		if t.Failed() {
			t.Log(history)
		}
	})
	r.must("up")
	r.must("metalbus", site.Binary(t))
	return r
}

// step runs a subtest, and reports whether it passed. The later steps go on from
// whatever state it leaves, since each boot is dear.
func (r *rig) step(name string, do func()) bool {
	whole := r.t
	defer func() { r.t = whole }()
	return whole.Run(name, func(t *testing.T) { r.t = t; do() })
}

func (r *rig) path(names ...string) string {
	return filepath.Join(r.state, filepath.Join(names...))
}

func (r *rig) read(names ...string) []byte {
	content, err := os.ReadFile(r.path(names...))
	require.NoError(r.t, err)
	return content
}

// try runs a command of the rig, and returns its standard output.
func (r *rig) try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd, stderr := exec.CommandContext(ctx, "../rig/boot/rig", args...), &bytes.Buffer{}
	cmd.Env, cmd.Stderr, cmd.WaitDelay = r.env, stderr, time.Second
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("rig %s: %w: %s%s", strings.Join(args, " "), err, output, stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func (r *rig) must(args ...string) string {
	r.t.Helper()
	output, err := r.try(args...)
	require.NoError(r.t, err)
	return output
}

// await polls, since neither a console nor a disk sends events.
func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	poll, end := time.NewTicker(2*time.Second), time.Now().Add(patience)
	defer poll.Stop()
	for !holds() {
		require.True(r.t, (<-poll.C).Before(end), "waited in vain for %s", what)
	}
}

func (r *rig) instance() (i *api.Instance) {
	require.NoError(r.t, json.Unmarshal([]byte(r.must("tenant", "get", "instance", "web-1", "-o", "json")), &i))
	return i
}

func (r *rig) host() (h *api.Host) {
	require.NoError(r.t, json.Unmarshal([]byte(r.must("operator", "get", "host", host, "-o", "json")), &h))
	return h
}

// login waits for sshd, which starts after the lease that makes an instance ready.
func (r *rig) login(script string) string {
	r.t.Helper()
	require.Equal(r.t, api.PhaseReady, r.instance().Status.Phase)
	r.await("a login", func() bool { _, err := r.try("ssh", r.address, "sudo true"); return err == nil })
	return r.must("ssh", r.address, "sudo sh -ec '"+script+"'")
}

// reconfigure restarts Metalbus with the rig's configuration, in which from has become to.
func (r *rig) reconfigure(from, to string) {
	usual, err := os.ReadFile("../rig/boot/metalbus.yaml")
	require.NoError(r.t, err)
	require.Contains(r.t, string(usual), from)
	require.NoError(r.t, os.WriteFile(r.path("metalbus", "metalbus.yaml"), bytes.Replace(usual, []byte(from), []byte(to), 1), 0o600))
	r.must("metalbus", site.Binary(r.t))
}

// console returns a function that gives what the machine has printed since.
func (r *rig) console() func() string {
	seen := len(r.read(host, "console.log"))
	return func() string { return string(r.read(host, "console.log")[seen:]) }
}

// lastPower is the BMC's last line, such as "off: by itself, after 60 s".
func (r *rig) lastPower() string {
	lines := strings.Split(strings.TrimSpace(string(r.read("power.log"))), "\n")
	return lines[len(lines)-1]
}

// marked reads the disks themselves, and tells which hold the mark.
func (r *rig) marked() []bool {
	return []bool{bytes.Contains(r.read(host, "disk0.raw"), []byte(r.mark)), bytes.Contains(r.read(host, "disk1.raw"), []byte(r.mark))}
}
