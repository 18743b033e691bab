package serial

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	openTimeout = time.Minute
	// patience is the longest that a power-on waits for its console.
	patience = 20 * time.Second
	// Each opening locks the host in the back end, so one that keeps failing is seldom repeated.
	firstRetry, lastRetry = 250 * time.Millisecond, 5 * time.Minute
)

// line is a console's connection to one host, in one hand-over.
type line struct {
	*console
	handover api.Handover
	hostID   string
	end      context.CancelFunc
	// keyboard keeps two sessions' typing from being mixed within a call.
	keyboard sync.Mutex

	// The console's lock guards the rest. conn is nil while there is no connection.
	conn  io.Writer
	tried bool
	// fault is for the operator. refusal is for the tenant, if the host has no console.
	fault, refusal string
	failingSince   time.Time
}

func (c *console) newLine(handover api.Handover, hostID string) *line {
	ctx, end := context.WithCancel(c.life)
	l := &line{console: c, handover: handover, hostID: hostID, end: end}
	c.keeper.running.Go(func() {
		defer time.AfterFunc(patience, l.release).Stop()
		for pause := firstRetry; ctx.Err() == nil; pause = min(2*pause, lastRetry) {
			began := time.Now()
			if conn := l.open(ctx); conn != nil {
				l.copy(ctx, conn)
				if time.Since(began) > openTimeout {
					pause = firstRetry
				}
			}
			reconcile.Sleep(ctx, pause)
		}
	})
	return l
}

// release lets the power-on go ahead.
func (l *line) release() {
	l.mu.Lock()
	was := l.tried
	l.tried = true
	l.mu.Unlock()
	if !was {
		l.keeper.wake(l.owner.Tenant, l.owner.Name)
	}
}

// admits asks the view itself, which this process acts on, and not whether it has told us yet.
func (l *line) admits() bool {
	i, exists := l.keeper.current(l.owner)
	if !exists {
		return false
	}
	handover, _ := gate(i)
	return handover == l.handover
}

func (l *line) open(ctx context.Context) io.ReadWriteCloser {
	k := l.keeper
	if k.opening.Acquire(ctx, 1) != nil {
		return nil
	}
	defer k.opening.Release(1)
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	var conn io.ReadWriteCloser
	err := k.CheckLease()
	if err == nil {
		conn, err = backend.OpenConsole(ctx, k.Hosts, l.hostID, l.owner)
	}
	if !errors.Is(err, backend.ErrBusy) {
		l.note(conn, err)
		l.release()
	}
	return conn
}

// note tells the tenant nothing of an error's text, which can name the BMC.
func (l *line) note(conn io.Writer, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	offline := ""
	if l.conn, l.fault, l.refusal = conn, "", ""; err == nil {
		l.failingSince = time.Time{}
	} else {
		offline, l.fault, l.failingSince = "the console cannot be reached, and is tried again", err.Error(), cmp.Or(l.failingSince, time.Now())
	}
	if refusal, refused := errors.AsType[*backend.Failure](err); refused {
		offline, l.refusal, l.fault = refusal.Cause, refusal.Cause, cmp.Or(refusal.Detail, refusal.Cause)
	}
	if l.line == l {
		l.setOffline(offline)
	}
}

func (l *line) copy(ctx context.Context, conn io.ReadWriteCloser) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var mask bmcMask
	for buffer := make([]byte, 2<<10); ; {
		n, err := conn.Read(buffer)
		if n > 0 && l.admits() {
			l.print(mask.apply(buffer[:n]))
		}
		if err != nil {
			l.note(nil, err)
			return
		}
	}
}

// typeIn drops input while the console is offline, and then says so.
func (c *console) typeIn(ctx context.Context, input string) (offline string) {
	if c.typing.WaitN(ctx, len(input)) != nil {
		return "too much is typed at once"
	}
	c.mu.Lock()
	l, offline := c.line, c.offline
	var conn io.Writer
	if l != nil {
		conn = l.conn
	}
	c.mu.Unlock()
	if conn == nil {
		return offline
	}
	l.keyboard.Lock()
	defer l.keyboard.Unlock()
	if l.admits() && c.keeper.CheckLease() == nil {
		if _, err := io.WriteString(conn, input); err == nil {
			return ""
		}
	}
	return "the console was disconnected"
}
