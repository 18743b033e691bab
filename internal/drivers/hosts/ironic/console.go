package ironic

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// serialInterface has the conductor run socat, which runs `ipmitool sol activate` for a caller.
	serialInterface = "ipmitool-socat"
	// solBanner is what ipmitool prints once it is through to the host.
	solBanner = "[SOL Session operational"
	// replayTime is how long a BMC is given to send what it has kept from before.
	replayTime    = 200 * time.Millisecond
	typingTimeout = 5 * time.Second
)

var _ backend.Consoles = (*Driver)(nil)

// OpenConsole implements backend.Consoles.
func (d *Driver) OpenConsole(ctx context.Context, id string, owner api.Owner) (_ io.ReadWriteCloser, err error) {
	defer backend.Measure(ctx, "open_console")(&err)
	n, _, err := d.readOwned(ctx, id, owner)
	switch {
	case err != nil:
		return nil, err
	case n.ConsoleInterface != serialInterface:
		return nil, &backend.Failure{
			Cause:  "the operator has set up no serial console on this host",
			Detail: "its node has the console interface " + n.ConsoleInterface + ", and needs " + serialInterface,
		}
	case n.Maintenance:
		return nil, n.maintenanceError()
	}
	// A console that is on is started anew. After an undeploy its socat is gone, and
	// after a conductor's restart the port on record may lead to another host.
	if n.ConsoleEnabled {
		if err := d.switchConsole(ctx, id, false); err != nil {
			return nil, err
		}
	}
	if err := d.switchConsole(ctx, id, true); err != nil {
		return nil, err
	}
	var state struct {
		Info struct{ URL string } `json:"console_info"`
	}
	if err := d.send(ctx, request{version: versionPower, method: http.MethodGet, path: consolePath(id), reply: &state}); err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(state.Info.URL, "tcp://"))
	if err != nil {
		return nil, fmt.Errorf("node %s: reach the conductor's console port: %w", id, err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := skipToHost(conn); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("node %s: %w", id, err)
	}
	return &sol{Conn: conn}, nil
}

func consolePath(id string) string { return "nodes/" + id + "/states/console" }

func (d *Driver) askConsole(ctx context.Context, id string, on bool) error {
	return d.send(ctx, request{version: versionPower, method: http.MethodPut, path: consolePath(id), body: map[string]bool{"enabled": on}})
}

// switchConsole returns when the conductor, which locks the node meanwhile, has finished.
func (d *Driver) switchConsole(ctx context.Context, id string, on bool) error {
	if err := d.askConsole(ctx, id, on); err != nil {
		return err
	}
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		n, err := d.readFields(ctx, id, "uuid,console_enabled,reservation,last_error")
		switch {
		case err != nil || n.ConsoleEnabled == on && n.Reservation == "":
			return err
		case n.Reservation == "" && n.LastError != "":
			return fmt.Errorf("node %s: %s", id, shorten(n.LastError))
		}
		reconcile.Sleep(ctx, pause)
	}
}

// skipToHost drops ipmitool's own words, which can name the BMC, and any output
// that the BMC has kept, which can be an earlier tenant's.
func skipToHost(conn net.Conn) error {
	var said string
	for lines := bufio.NewReader(io.LimitReader(conn, 4<<10)); !strings.Contains(said, solBanner); {
		line, err := lines.ReadString('\n')
		if said += line; err != nil {
			return fmt.Errorf("serial-over-LAN did not start: %s", shorten(cmp.Or(strings.TrimSpace(said), err.Error())))
		}
	}
	err := conn.SetReadDeadline(time.Now().Add(replayTime))
	if err == nil {
		_, err = io.Copy(io.Discard, conn)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("serial-over-LAN ended at once: %w", cmp.Or(err, io.EOF))
	}
	return conn.SetReadDeadline(time.Time{})
}

// sol is a connection to ipmitool, which takes a tilde at the start of a line for a
// command to itself, such as to suspend its process on the conductor.
type sol struct {
	net.Conn
	midLine bool
}

func (s *sol) Write(typed []byte) (int, error) {
	var escaped []byte
	for _, b := range typed {
		if b == '~' && !s.midLine {
			escaped = append(escaped, '~')
		}
		escaped, s.midLine = append(escaped, b), b != '\r' && b != '\n'
	}
	err := s.SetWriteDeadline(time.Now().Add(typingTimeout))
	if err == nil {
		_, err = s.Conn.Write(escaped)
	}
	if err != nil {
		_ = s.Close() // half an escape may have gone out
		return 0, err
	}
	return len(typed), nil
}
