package ovs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// patience bounds a call whose context has no earlier deadline.
const patience = time.Minute

// conn is one OVSDB session (RFC 7047). Each call on a bridge has its own, so a
// server that was restarted is simply reached again by the next.
type conn struct {
	socket  net.Conn
	decoder *json.Decoder
	lastID  int
}

// converse runs talk in a session that ends with it, or with ctx.
func converse(ctx context.Context, network, address string, talk func(*conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	socket, err := dial(ctx, network, address)
	if err != nil {
		return fmt.Errorf("reach OVSDB: %w", err)
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	err = talk(&conn{socket: socket, decoder: json.NewDecoder(socket)})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

// longestSocketPath is what a Unix socket's address can hold.
const longestSocketPath = 107

// dial reaches a socket in a deep folder by way of /proc, as Open vSwitch does.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	if network == "unix" && len(address) > longestSocketPath {
		dir, err := os.Open(filepath.Dir(address))
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		address = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(address))
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// call sends a request and waits for its answer, while it answers the server's
// probes: a server drops a session that does not.
func (c *conn) call(method string, params []any, result any) error {
	c.lastID++
	if err := c.send(map[string]any{"method": method, "params": params, "id": c.lastID}); err != nil {
		return err
	}
	for {
		var m struct {
			Method         string
			ID, Error      any
			Params, Result json.RawMessage
		}
		if err := c.decoder.Decode(&m); err != nil {
			return fmt.Errorf("read from OVSDB: %w", err)
		}
		switch {
		case m.Method == "echo":
			if err := c.send(map[string]any{"result": m.Params, "error": nil, "id": m.ID}); err != nil {
				return err
			}
		case m.Method != "" || m.ID != float64(c.lastID):
			// A notification, such as of a lock that was taken from us.
		case m.Error != nil:
			return fmt.Errorf("OVSDB refused %s: %v", method, m.Error)
		default:
			return json.Unmarshal(m.Result, result)
		}
	}
}

func (c *conn) send(message any) error {
	if err := json.NewEncoder(c.socket).Encode(message); err != nil {
		return fmt.Errorf("write to OVSDB: %w", err)
	}
	return nil
}

// op is one operation of a transaction.
type op map[string]any

func where(column string, value any) []any { return []any{[]any{column, "==", value}} }

var everyRow = []any{}

func selectRows(table string, conditions []any, columns ...string) op {
	return op{"op": "select", "table": table, "where": conditions, "columns": columns}
}

// errChanged means that a row was changed between our read and our write.
var errChanged = errors.New("someone else keeps changing it")

// transact returns the rows that each operation selected.
func (c *conn) transact(ops ...op) ([][]row, error) {
	params := []any{"Open_vSwitch"}
	for _, o := range ops {
		params = append(params, o)
	}
	var results []struct {
		Rows           []row
		Error, Details string
	}
	if err := c.call("transact", params, &results); err != nil {
		return nil, err
	}
	var rows [][]row
	// A commit that fails adds a result of its own.
	for _, result := range results {
		switch result.Error {
		case "":
			rows = append(rows, result.Rows)
		case "timed out":
			return nil, errChanged
		default:
			return nil, fmt.Errorf("OVSDB refused the transaction: %s: %s", result.Error, result.Details)
		}
	}
	if len(rows) < len(ops) {
		return nil, fmt.Errorf("OVSDB answered %d of %d operations", len(rows), len(ops))
	}
	return rows, nil
}
