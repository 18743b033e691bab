package site

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/invariants"
)

var programs string

// Main is for TestMain: it runs the tests and removes the programs built for them.
func Main(m *testing.M) int {
	var err error
	if programs, err = os.MkdirTemp("", "metalbus-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(programs)
	return m.Run()
}

func program(name, pkg string) func(testing.TB) string {
	build := sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("go", "build", "-ldflags=-w", "-o", filepath.Join(programs, name), pkg)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if strings.HasPrefix(pkg, "../") { // a module outside the workspace
			cmd.Dir, cmd.Args[len(cmd.Args)-1], cmd.Env = pkg, ".", append(cmd.Env, "GOWORK=off")
		}
		return cmd.CombinedOutput()
	})
	return func(t testing.TB) string {
		t.Helper()
		require.NotEmpty(t, programs, "TestMain must call site.Main")
		output, err := build()
		require.NoError(t, err, "%s", output)
		return filepath.Join(programs, name)
	}
}

// These return the path of a program, built once.
var (
	Binary     = program("metalbus", "github.com/metalbus/metalbus/cmd/metalbus")
	NATSServer = program("nats-server", "github.com/nats-io/nats-server/v2")
	Remediator = program("remediator", "github.com/metalbus/metalbus/examples/remediator")

	TerraformProvider = program("terraform-provider-metalbus", "../../cmd/terraform-provider-metalbus")
)

// Run runs metalbus to its end, and returns its standard output.
func Run(t testing.TB, args ...string) string {
	t.Helper()
	cmd, stderr := Command(t, Binary(t), args...), &bytes.Buffer{}
	cmd.Stderr = stderr
	output, err := cmd.Output()
	require.NoError(t, err, "metalbus %v: %s%s", args, output, stderr)
	return string(output)
}

// Command returns a command that cannot outlast Patience.
func Command(t testing.TB, path string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.WaitDelay = time.Second
	return cmd
}

// Process is a program that runs until it is killed or the test ends.
type Process struct {
	cmd    *exec.Cmd
	output string
	ended  chan struct{}
}

// Spawn starts a program. Its output is shown if the test fails.
func Spawn(t testing.TB, path string, args ...string) *Process {
	t.Helper()
	output, err := os.CreateTemp(t.TempDir(), "output")
	require.NoError(t, err)
	defer output.Close()
	p := &Process{cmd: exec.Command(path, args...), output: output.Name(), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = output, output
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // it is killed
		close(p.ended)
	}()
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("%v:\n%s", p.cmd.Args, p.Output())
		}
	})
	return p
}

// Signal sends a signal, if the process still runs.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// End sends a signal and waits for the end.
func (p *Process) End(signal syscall.Signal) {
	p.Signal(signal)
	<-p.ended
}

// Kill is End with SIGKILL.
func (p *Process) Kill() { p.End(syscall.SIGKILL) }

// Mebibytes gives a memory figure of /proc/PID/status, such as VmRSS.
func (p *Process) Mebibytes(t testing.TB, field string) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	require.NoError(t, err)
	_, rest, _ := bytes.Cut(status, []byte(field+":"))
	var kibibytes float64
	_, err = fmt.Sscan(string(rest), &kibibytes)
	require.NoError(t, err)
	return kibibytes / 1024
}

// Processor is the processor time that the process has used.
func (p *Process) Processor(t testing.TB) time.Duration {
	t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	require.NoError(t, err)
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	var user, system int64
	_, err = fmt.Sscan(string(fields[11])+" "+string(fields[12]), &user, &system)
	require.NoError(t, err)
	return time.Duration(user+system) * 10 * time.Millisecond
}

// Output is what the process has printed.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.output) // empty if the test's folder is gone
	return string(text)
}

// DevProcess is `metalbus dev` as a process.
type DevProcess struct {
	*Process
	Dir string
	// ContextFile, OperatorFile and ConfigFile are paths in Dir.
	ContextFile, OperatorFile, ConfigFile string
	Tenant, Operator                      client.Context
	SimURL                                string
}

// SpawnDev starts `metalbus dev --dir dir`, and returns when it is ready.
func SpawnDev(t testing.TB, dir string, flags ...string) *DevProcess {
	t.Helper()
	return SpawnDevWithin(t, Patience, dir, flags...)
}

// SpawnDevWithin is SpawnDev for a rack so large that its start can outlast Patience.
func SpawnDevWithin(t testing.TB, patience time.Duration, dir string, flags ...string) *DevProcess {
	t.Helper()
	d := &DevProcess{
		Dir: dir, ContextFile: filepath.Join(dir, "context.json"), OperatorFile: filepath.Join(dir, "operator.json"),
		ConfigFile: filepath.Join(dir, "metalbus.yaml"),
	}
	require.NoError(t, os.RemoveAll(d.ContextFile))
	d.Process = Spawn(t, Binary(t), append([]string{"dev", "--dir", dir}, flags...)...)
	var err error
	require.Eventually(t, func() bool {
		select {
		case <-d.ended:
			err = fmt.Errorf("dev has ended: %s", d.Output())
			return true
		default:
		}
		d.Tenant, err = client.LoadContext(d.ContextFile)
		return err == nil
	}, patience, 10*time.Millisecond)
	require.NoError(t, err)
	d.Operator, err = client.LoadContext(d.OperatorFile)
	require.NoError(t, err)
	text, err := os.ReadFile(d.OperatorFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &struct{ Sim *string }{&d.SimURL}))
	return d
}

// Check checks the invariants on the installation that a configuration file names.
func Check(t testing.TB, configFile, simURL string) {
	t.Helper()
	c, err := config.Load(configFile)
	require.NoError(t, err)
	b, err := bus.Open(t.Context(), c.NATS, zap.NewNop())
	require.NoError(t, err)
	defer b.Close()
	require.NoError(t, invariants.Check(Gather(t, b.JS, c, simURL)))
}
