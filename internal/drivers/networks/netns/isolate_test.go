//go:build real && linux

package netns_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

const (
	roleVar    = "NETNS_TEST_ROLE"
	terminated = 42
	nobody     = 65534
)

// folder is relative, to show that a restart keeps the working directory.
const folder netns.Dir = "namespaces"

// roles are programs that the tests start. Each reports one line, and waits for SIGTERM.
var roles = map[string]func() error{
	"owner": func() error {
		if err := netns.Isolate(); err != nil {
			return err
		}
		share, err := folder.Share()
		if err != nil {
			return err
		}
		defer share.Close()
		ns, err := folder.Ensure("rack")
		if err != nil {
			return err
		}
		processes, err := ns.NewProcesses("")
		if err != nil {
			return err
		}
		defer processes.Kill()
		daemon := exec.Command("sh", "-c", "sleep 600 &")
		daemon.Stdout = os.Stdout
		if err := errors.Join(processes.Start(daemon), daemon.Wait()); err != nil {
			return err
		}
		return report()
	},
	"guest": func() error {
		if err := netns.Join(folder); err != nil {
			return err
		}
		if _, err := folder.Ensure("guest"); err != nil {
			return err
		}
		return report()
	},
	"forbidden": func() error {
		// This is the user namespace's own limit, not the machine's.
		if err := os.WriteFile("/proc/sys/user/max_net_namespaces", []byte("0"), 0); err != nil {
			return err
		}
		err := netns.Isolate()
		fmt.Println(errors.Is(err, netns.ErrUnavailable), err)
		os.Exit(0)
		return nil
	},
	"production": func() error {
		if err := netns.Join(folder); err != nil {
			return err
		}
		return report()
	},
}

func report() error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	names, err := folder.List()
	network, networkErr := os.Readlink("/proc/self/ns/net")
	if err := errors.Join(err, networkErr); err != nil {
		return err
	}
	fmt.Println(os.Getpid(), network, names)
	<-signals
	os.Exit(terminated)
	return nil
}

// stage is a folder that a user owns, with a copy of this program that the user can run.
type stage struct {
	*testing.T
	dir string
	uid uint32
}

func newStage(t *testing.T, uid uint32) stage {
	dir, err := os.MkdirTemp("", "netns")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, exec.Command("install", "-m", "755", self, filepath.Join(dir, "program")).Run())
	require.NoError(t, os.Chown(dir, int(uid), int(uid)), "these tests need root")
	return stage{t, dir, uid}
}

func (s stage) command(role string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), filepath.Join(s.dir, "program"))
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), roleVar+"="+role, "GOCOVERDIR="+s.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: s.uid, Gid: s.uid}}
	return cmd
}

type actor struct {
	*exec.Cmd
	report string
	output io.Reader
}

func (s stage) start(role string) actor {
	r, w, err := os.Pipe()
	require.NoError(s, err)
	s.Cleanup(func() { r.Close() })
	require.NoError(s, r.SetReadDeadline(time.Now().Add(2*time.Minute)))
	cmd := s.command(role)
	cmd.Stdout, cmd.Stderr = w, w
	require.NoError(s, cmd.Start())
	require.NoError(s, w.Close())
	output := bufio.NewReader(r)
	line, err := output.ReadString('\n')
	require.NoError(s, err)
	return actor{cmd, line, output}
}

// end waits until the actor and all that it started have let go of their output.
func (s stage) end(a actor) int {
	_, err := io.ReadAll(a.output)
	require.NoError(s, err, "a process lives on")
	code, err := netns.ExitCode(a.Wait())
	require.NoError(s, err)
	return code
}

func asEachUser(t *testing.T, test func(stage)) {
	for name, uid := range map[string]uint32{"root": 0, "rootless": nobody} {
		t.Run(name, func(t *testing.T) { test(newStage(t, uid)) })
	}
}

func machineNetwork(t *testing.T) string {
	network, err := os.Readlink("/proc/self/ns/net")
	require.NoError(t, err)
	return network
}

func TestAnIsolatedProgramHidesItsMountsAndGetsItsSignals(t *testing.T) {
	asEachUser(t, func(s stage) {
		owner := s.start("owner")
		require.Contains(s, owner.report, machineNetwork(s.T)+" [rack]")
		if s.uid == 0 {
			assert.Regexp(s, fmt.Sprintf("^%d ", owner.Process.Pid), owner.report)
		}
		seen, err := netns.Dir(filepath.Join(s.dir, string(folder))).List()
		require.NoError(s, err)
		assert.Empty(s, seen)

		require.NoError(s, owner.Process.Signal(syscall.SIGTERM))
		assert.Equal(s, terminated, s.end(owner))
	})
}

func TestNothingOutlivesSIGKILL(t *testing.T) {
	asEachUser(t, func(s stage) {
		owner, guest := s.start("owner"), s.start("guest")
		require.Equal(s, fmt.Sprintln(guest.Process.Pid, machineNetwork(s.T), "[guest rack]"), guest.report)

		require.NoError(s, owner.Process.Kill())
		assert.Equal(s, 128+int(syscall.SIGKILL), s.end(owner))
		assert.Equal(s, terminated, s.end(guest))

		late := s.start("guest")
		assert.Contains(s, late.report, "not running")
		assert.Equal(s, 1, s.end(late))
		next := s.start("owner")
		assert.Contains(s, next.report, " [rack]")
		require.NoError(s, next.Process.Kill())
		s.end(next)
	})
}

func TestAFolderHasOneOwner(t *testing.T) {
	s := newStage(t, 0)
	owner, second := s.start("owner"), s.start("owner")
	assert.Contains(t, second.report, "another process")
	assert.Equal(t, 1, s.end(second))
	require.NoError(t, owner.Process.Kill())
	s.end(owner)
}

func TestJoinLeavesAnOrdinaryFolderAlone(t *testing.T) {
	s := newStage(t, nobody)
	service := s.start("production")
	assert.Equal(t, fmt.Sprintln(service.Process.Pid, machineNetwork(t), "[]"), service.report)
	require.NoError(t, service.Process.Kill())
	s.end(service)
	assert.NoDirExists(t, filepath.Join(s.dir, string(folder)))
}

func TestIsolateSaysWhyItCannot(t *testing.T) {
	cmd := newStage(t, 0).command("forbidden")
	root := []syscall.SysProcIDMap{{Size: 1}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: root, GidMappings: root}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, "^true .*max_net_namespaces", string(out))
}
