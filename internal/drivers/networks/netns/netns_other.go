//go:build !linux

package netns

import (
	"fmt"
	"io"
)

var (
	defaultFamilies []int
	errNotLinux     = fmt.Errorf("%w: they need Linux", ErrUnavailable)
)

// Isolate fails: namespaces need Linux.
func Isolate() error { return errNotLinux }

// Join does nothing: no folder is shared here.
func Join(Dir) error { return nil }

// OpenPath fails: namespaces need Linux.
func OpenPath(string) (*Namespace, error) { return nil, errNotLinux }

// Do fails: namespaces need Linux.
func (*Namespace) Do(func() error) error { return errNotLinux }

// Open fails: namespaces need Linux.
func (Dir) Open(string) (*Namespace, error) { return nil, errNotLinux }

// Ensure fails: namespaces need Linux.
func (Dir) Ensure(string) (*Namespace, error) { return nil, errNotLinux }

// List fails: namespaces need Linux.
func (Dir) List() ([]string, error) { return nil, errNotLinux }

// Remove fails: namespaces need Linux.
func (Dir) Remove(string) error { return errNotLinux }

// Share fails: namespaces need Linux.
func (Dir) Share() (io.Closer, error) { return nil, errNotLinux }
