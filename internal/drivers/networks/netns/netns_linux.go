package netns

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

var defaultFamilies = []int{unix.NETLINK_ROUTE, unix.NETLINK_NETFILTER}

// The main thread stands for the process in /proc and cannot be thrown away.
// Binding it to the main goroutine keeps every other goroutine off it.
func init() { runtime.LockOSThread() }

// pinning keeps two callers from mounting on the same file.
var pinning sync.Mutex

// onSpareThread runs fn on a thread that ends with it: from a user namespace
// there is no way back into the machine's network namespace.
func onSpareThread(fn func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		err := errors.New("the function ended its goroutine")
		defer func() { done <- err }()
		err = fn()
	}()
	return <-done
}

// Do runs fn inside the namespace. Goroutines that fn starts are outside it;
// processes are inside, and one with a Pdeathsig gets it when fn returns.
func (n *Namespace) Do(fn func() error) error {
	return onSpareThread(func() error {
		raw, err := n.file.SyscallConn()
		if err != nil {
			return err
		}
		closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) })
		if err := errors.Join(closed, err); err != nil {
			return fmt.Errorf("enter network namespace %s: %w", n.file.Name(), err)
		}
		return fn()
	})
}

// FillInChecksums is `ethtool -K LINK tx off`. A veth leaves checksums to hardware
// that is not there, and Open vSwitch's userspace datapath passes packets on as they are.
func (n *Namespace) FillInChecksums(link string) error {
	socket, err := In(n, func() (int, error) { return unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0) })
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *[2]uint32
		_    [16]byte
	}{data: &[2]uint32{unix.ETHTOOL_STXCSUM, 0}}
	copy(request.name[:], link)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}

// OpenPath opens the namespace pinned at a path, or fails with ErrNotFound.
func OpenPath(path string) (*Namespace, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, path)
	}
	if err != nil {
		return nil, fmt.Errorf("open network namespace: %w", err)
	}
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &stat); err != nil {
		file.Close()
		return nil, fmt.Errorf("open network namespace %s: %w", path, err)
	}
	if stat.Type != unix.NSFS_MAGIC {
		file.Close()
		return nil, fmt.Errorf("%w: %s", ErrNotFound, path)
	}
	return &Namespace{file}, nil
}

func checkName(name string) error {
	if name == "" || strings.HasPrefix(name, ".") || strings.ContainsAny(name, "/\x00") {
		return fmt.Errorf("%q cannot name a network namespace: use a file name that does not start with a dot", name)
	}
	return nil
}

// Open opens the named namespace, or fails with ErrNotFound.
func (d Dir) Open(name string) (*Namespace, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	return OpenPath(d.Path(name))
}

// Ensure opens the named namespace, after making it and the folder if need be.
func (d Dir) Ensure(name string) (*Namespace, error) {
	pinning.Lock()
	defer pinning.Unlock()
	if ns, err := d.Open(name); !errors.Is(err, ErrNotFound) {
		return ns, err
	}
	if err := d.pin(name); err != nil {
		return nil, fmt.Errorf("make network namespace %s: %w", d.Path(name), err)
	}
	return d.Open(name)
}

func (d Dir) pin(name string) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(d.Path(name), nil, 0o600); err != nil {
		return err
	}
	err := onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("%w (it takes CAP_SYS_ADMIN): %w", ErrUnavailable, err)
		}
		return unix.Mount(threadNamespace, d.Path(name), "", unix.MS_BIND, "")
	})
	if err != nil {
		return errors.Join(err, os.Remove(d.Path(name)))
	}
	return nil
}

// List names the folder's namespaces, in order. A missing folder has none.
func (d Dir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list network namespaces: %w", err)
	}
	var names []string
	for _, entry := range entries {
		var stat unix.Statfs_t
		err := unix.Statfs(d.Path(entry.Name()), &stat)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("examine network namespace %s: %w", d.Path(entry.Name()), err)
		}
		if err == nil && stat.Type == unix.NSFS_MAGIC {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Remove unpins the named namespace, if it is there. The kernel destroys it
// some time after its last user lets go: delete first any veth whose other end
// must be gone at once.
func (d Dir) Remove(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	pinning.Lock()
	defer pinning.Unlock()
	err := unix.Unmount(d.Path(name), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err == nil || errors.Is(err, unix.EINVAL) { // EINVAL: a stale file
		err = os.Remove(d.Path(name))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove network namespace %s: %w", d.Path(name), err)
	}
	return nil
}
