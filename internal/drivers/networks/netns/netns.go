// Package netns keeps named network namespaces in a folder, and runs code inside them.
package netns

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
)

var (
	// ErrNotFound means that the folder holds no namespace of that name.
	ErrNotFound = errors.New("no such network namespace")
	// ErrUnavailable means that this machine or user cannot make namespaces.
	ErrUnavailable = errors.New("network namespaces are not available")
)

// Dir is a folder of namespaces, each pinned by a bind mount on a file of its
// name. A file with nothing mounted on it is not a namespace.
type Dir string

// Path is the file that pins the named namespace.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Namespace is an open network namespace. It keeps the namespace alive until
// it is closed, as does any socket made inside.
type Namespace struct{ file *os.File }

// Fd is the descriptor that netlink.NsFd takes, valid until Close. Use In, not
// a library's option to enter a namespace: those go back, which takes root.
func (n *Namespace) Fd() int { return int(n.file.Fd()) }

// Close lets go of the namespace, and leaves it pinned.
func (n *Namespace) Close() error { return n.file.Close() }

// In returns what open makes inside the namespace, such as a socket, which
// stays there whichever goroutine uses it afterwards.
func In[T any](n *Namespace, open func() (T, error)) (T, error) {
	var made T
	err := n.Do(func() (err error) {
		made, err = open()
		return err
	})
	return made, err
}

// Netlink opens a handle on the namespace's links, addresses and routes, or on
// the given netlink families. The caller closes it. A handle leaves the
// namespace for any family that it was not opened with.
func (n *Namespace) Netlink(families ...int) (*netlink.Handle, error) {
	if len(families) == 0 {
		families = defaultFamilies
	}
	return In(n, func() (*netlink.Handle, error) { return netlink.NewHandle(families...) })
}

// SysctlDirVariable names another mount of /proc/sys, for a container whose
// own is read-only.
const SysctlDirVariable = "METALBUS_SYSCTL_DIR"

// SysctlPath is the file of a setting of the thread's namespace.
func SysctlPath(key string) string {
	return filepath.Join(cmp.Or(os.Getenv(SysctlDirVariable), "/proc/sys"), key)
}

// Sysctl sets one of the namespace's settings, given as a path such as
// net/ipv4/ip_forward.
func (n *Namespace) Sysctl(key, value string) error {
	return n.Do(func() error { return os.WriteFile(SysctlPath(key), []byte(value), 0) })
}
