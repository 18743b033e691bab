//go:build !linux

package cabling

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

var errNotLinux = fmt.Errorf("%w: a rack with packets needs Linux", netns.ErrUnavailable)

// Rack cannot be built on this system.
type Rack struct{}

// Build fails: it needs Linux.
func Build(context.Context, Options) (*Rack, error) { return nil, errNotLinux }

// Exec fails: it needs Linux.
func Exec(context.Context, string, Command) (int, error) { return 0, errNotLinux }

// PowerOn fails: it needs Linux.
func (*Rack) PowerOn(string, []byte) error { return errNotLinux }

// PowerOnFirmware fails: it needs Linux.
func (*Rack) PowerOnFirmware(string) error { return errNotLinux }

// PowerOff fails: it needs Linux.
func (*Rack) PowerOff(string) error { return errNotLinux }

// Close has nothing to take down.
func (*Rack) Close() error { return nil }

// ManagerSettings has none to give.
func (*Rack) ManagerSettings() json.RawMessage { return nil }

// ExecSocket has none to give.
func (*Rack) ExecSocket() string { return "" }
