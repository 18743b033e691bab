package netns

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// keeperName is the name under which the program runs as a process namespace's init.
const keeperName = "metalbus-netns-keeper"

// resolvConfVar gives the keeper the file that stands for /etc/resolv.conf.
const resolvConfVar = "METALBUS_RESOLV_CONF"

func init() {
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		keep()
	}
}

// keep lives until its standard input closes, which it does however the parent
// ends. The kernel then kills everything else in the process namespace.
func keep() {
	signal.Ignore(unix.SIGCHLD, unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	// These make ps and /sys/class/net tell of this machine. A container may
	// forbid them, and commands work without.
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	_ = unix.Mount("proc", "/proc", "proc", flags, "")
	_ = unix.Mount("sysfs", "/sys", "sysfs", flags|unix.MS_RDONLY, "")
	if file := os.Getenv(resolvConfVar); file != "" {
		_ = unix.Mount(file, "/etc/resolv.conf", "", unix.MS_BIND, "")
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	unix.Exit(0)
}

// Processes are programs that run in a network namespace as on a machine of
// their own. They end together, daemons included, on Kill or with this process.
type Processes struct {
	keeper   *exec.Cmd
	lifeline io.Closer
}

// NewProcesses starts an empty set of processes. The program must be isolated.
// Unless resolvConf is empty, they see that file as /etc/resolv.conf.
func (n *Namespace) NewProcesses(resolvConf string) (*Processes, error) {
	if !isolated.Load() {
		return nil, errNotIsolated
	}
	keeper := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{keeperName}, Dir: "/", Env: []string{"GOMAXPROCS=1", resolvConfVar + "=" + resolvConf},
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS, Setsid: true},
	}
	lifeline, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	ready, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := n.Do(keeper.Start); err != nil {
		return nil, fmt.Errorf("make a process namespace: %w", err)
	}
	p := &Processes{keeper: keeper, lifeline: lifeline}
	if _, err := ready.Read(make([]byte, 16)); err != nil {
		p.Kill()
		return nil, fmt.Errorf("start a process namespace: %w", err)
	}
	return p, nil
}

// Start starts a command among the processes, in cmd.Dir or else in /. The
// caller must Wait for it, or Kill never returns.
func (p *Processes) Start(cmd *exec.Cmd) error {
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		var entering error
		ended := p.keeper.Process.WithHandle(func(pidfd uintptr) {
			entering = unix.Setns(int(pidfd), unix.CLONE_NEWNET|unix.CLONE_NEWPID|unix.CLONE_NEWNS)
		})
		if err := errors.Join(ended, entering); err != nil {
			return fmt.Errorf("enter the process namespace: %w", err)
		}
		return cmd.Start()
	})
}

// Kill returns once all the processes are gone.
func (p *Processes) Kill() {
	p.lifeline.Close()
	_ = p.keeper.Wait() // How it ended makes no difference.
}

// ExitCode turns the result of running a command into the code that a shell
// would give. The error is not nil if the command has no code of its own.
func ExitCode(result error) (int, error) {
	if result == nil {
		return 0, nil
	}
	exit, ok := errors.AsType[*exec.ExitError](result)
	if !ok {
		return 1, result
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}
