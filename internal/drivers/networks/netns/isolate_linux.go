package netns

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// isolatedVar tells the restarted program that it has arrived.
const isolatedVar = "METALBUS_NETNS_ISOLATED"

var (
	isolated       atomic.Bool
	errNotIsolated = fmt.Errorf("%w: the process is not isolated", ErrUnavailable)
)

// Isolate starts the program again in a mount namespace of its own, so that
// whatever it pins ends with it, even on SIGKILL. It stays on the machine's
// network. Call it from the main goroutine, before anything that must not
// happen twice: it returns nil only in the restarted program.
//
// Root keeps its process id. Anyone else becomes the parent of a process in a
// user namespace, passes signals on to it and exits with its code.
//
// On an error, which wraps ErrUnavailable, the program can go on without namespaces.
func Isolate() error {
	if isolated.Load() {
		return nil
	}
	if err := isolate(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	isolated.Store(true)
	return nil
}

func isolate() error {
	if _, arrived := takeVar(isolatedVar); arrived {
		return settle()
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	env := append(os.Environ(), isolatedVar+"=1")
	// Only this thread moves; exec makes it the whole process.
	if unix.Unshare(unix.CLONE_NEWNS) == nil {
		return fmt.Errorf("restart %s: %w", program, syscall.Exec(program, os.Args, env))
	}
	return superviseInUserNamespace(program, env)
}

// takeVar reads a variable and unsets it, since it is not true of children.
func takeVar(name string) (string, bool) {
	value, ok := os.LookupEnv(name)
	os.Unsetenv(name)
	return value, ok
}

// settle stops mounts from spreading to the machine, and tries what a rack
// needs: some systems grant a user namespace, but no rights inside it.
func settle() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("make mounts private (run as root, or allow unprivileged user namespaces): %w", err)
	}
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace (see the sysctl user.max_net_namespaces): %w", err)
		}
		for _, link := range []netlink.Link{
			&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "a"}, PeerName: "b"},
			&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "c"}},
		} {
			if err := netlink.LinkAdd(link); err != nil {
				return fmt.Errorf("make a %[1]s (is the kernel module %[1]s loaded?): %w", link.Type(), err)
			}
		}
		return nil
	})
}

// superviseInUserNamespace returns only if the child could not be started.
func superviseInUserNamespace(program string, env []string) error {
	child := &exec.Cmd{
		Path: program, Args: os.Args, Env: env,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
			Pdeathsig:   unix.SIGKILL,
			// In our process group it would get a terminal's Ctrl-C twice.
			Setpgid: true,
		},
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return fmt.Errorf("make a user namespace (run as root, or allow unprivileged user namespaces): %w", err)
	}
	go func() {
		for sig := range signals {
			_ = child.Process.Signal(sig) // It may have ended.
		}
	}()
	code, err := ExitCode(child.Wait())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
	return nil
}
