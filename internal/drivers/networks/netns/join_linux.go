package netns

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// ownerFile is locked by the process whose mounts the folder holds. The
	// kernel tells who holds a lock, so the answer is never stale.
	ownerFile = ".owner"
	// joinedVar carries the working directory into the restarted program.
	joinedVar = "METALBUS_NETNS_JOINED"
)

// joined is true in a program that Join has restarted.
var joined bool

// Entering a mount namespace moves a process to /. It must be back before it
// reads anything by a relative path, such as the config that names the folder.
func init() {
	var workDir string
	if workDir, joined = takeVar(joinedVar); !joined {
		return
	}
	if err := os.Chdir(workDir); err != nil {
		fmt.Fprintln(os.Stderr, "return to the working directory:", err)
		os.Exit(1)
	}
}

// Share marks the folder as belonging to this isolated process, so that others
// can Join it until the result is closed.
func (d Dir) Share() (io.Closer, error) {
	if !isolated.Load() {
		return nil, errNotIsolated
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(d.Path(ownerFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		file.Close()
		return nil, fmt.Errorf("another process keeps its namespaces in %s: %w", d, err)
	}
	return file, nil
}

// Join starts the program again, with the same process id, where the namespaces
// of a shared folder can be seen. It does nothing for any other folder. Call it
// like Isolate. The process gets SIGTERM when the folder's owner ends, as it
// would otherwise keep a dead rack alive.
func Join(d Dir) error {
	if isolated.Load() || d == "" {
		return nil
	}
	if err := d.join(); err != nil {
		return fmt.Errorf("join the network namespaces in %s: %w", d, err)
	}
	return nil
}

func (d Dir) join() error {
	owner, err := d.owner()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case joined:
		return endWith(owner)
	}
	return restartBeside(owner)
}

func (d Dir) owner() (pid int, err error) {
	file, err := os.Open(d.Path(ownerFile))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock); err != nil {
		return 0, err
	}
	if lock.Type == unix.F_UNLCK {
		return 0, errors.New("they belong to a `metalbus dev` that is not running; start it first")
	}
	return int(lock.Pid), nil
}

func restartBeside(owner int) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	workDir, err := os.Getwd()
	if err != nil {
		return err
	}
	env := append(os.Environ(), joinedVar+"="+workDir)
	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", owner))
	if err != nil {
		return fmt.Errorf("run as the same user as `metalbus dev`: %w", err)
	}
	defer mounts.Close()
	if unix.Unshare(unix.CLONE_FS) == nil && unix.Setns(int(mounts.Fd()), unix.CLONE_NEWNS) == nil {
		return syscall.Exec(program, os.Args, env)
	}
	// Only a process with one thread may enter a user namespace, and Go has none such.
	nsenter, err := exec.LookPath("nsenter")
	if err != nil {
		return fmt.Errorf("install util-linux, or run as root: %w", err)
	}
	args := []string{nsenter, "--target", strconv.Itoa(owner), "--user", "--mount", "--preserve-credentials", "--", program}
	return syscall.Exec(nsenter, append(args, os.Args[1:]...), env)
}

func endWith(owner int) error {
	fd, err := unix.PidfdOpen(owner, 0)
	if err != nil {
		return fmt.Errorf("watch process %d: %w", owner, err)
	}
	go func() {
		for {
			if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
				break
			}
		}
		fmt.Fprintln(os.Stderr, "stopping: the simulated rack has ended with its `metalbus dev`")
		_ = unix.Kill(os.Getpid(), unix.SIGTERM) // A process may always signal itself.
	}()
	return nil
}
