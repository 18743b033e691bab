// Package ovsdb is a client of the databases of Open vSwitch and OVN (RFC 7047).
package ovsdb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// patience bounds a session whose context has no earlier deadline.
const patience = time.Minute

// Conn is one session, for one goroutine. Each call of a driver has its own, so a
// server that was restarted is simply reached again by the next.
type Conn struct {
	database string
	encoder  *json.Encoder
	decoder  *json.Decoder
	lastID   int
}

// Session runs talk in a session that ends with it, or with ctx.
func Session(ctx context.Context, server Address, database string, talk func(*Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	socket, err := server.Dial(ctx)
	if err != nil {
		return fmt.Errorf("reach OVSDB: %w", err)
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	err = talk(&Conn{database: database, encoder: json.NewEncoder(socket), decoder: json.NewDecoder(socket)})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

// Call sends a request and waits for its answer, while it answers the server's
// probes: a server drops a session that does not.
func (c *Conn) Call(method string, params []any, result any) error {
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

func (c *Conn) send(message any) error {
	if err := c.encoder.Encode(message); err != nil {
		return fmt.Errorf("write to OVSDB: %w", err)
	}
	return nil
}

// ErrChanged means that a Wait failed: a row was changed between a read and a write.
var ErrChanged = errors.New("someone else keeps changing it")

// Transact does all the operations or none, and returns the rows that each selected.
// Row is a struct with the columns as its JSON names.
func Transact[Row any](c *Conn, ops ...Op) ([][]Row, error) {
	params := []any{c.database}
	for _, o := range ops {
		params = append(params, o)
	}
	var results []struct {
		Rows           []Row
		Error, Details string
	}
	if err := c.Call("transact", params, &results); err != nil {
		return nil, err
	}
	var rows [][]Row
	for i, result := range results {
		what := "the transaction" // A commit that fails adds a result of its own.
		if i < len(ops) {
			what = strings.TrimSuffix(fmt.Sprint(ops[i]["op"], " of ", ops[i]["table"]), " of <nil>")
		}
		switch result.Error {
		case "":
			rows = append(rows, result.Rows)
		case "timed out":
			return nil, ErrChanged
		default:
			return nil, fmt.Errorf("OVSDB refused %s: %s: %s", what, result.Error, result.Details)
		}
	}
	if len(rows) < len(ops) {
		return nil, fmt.Errorf("OVSDB answered %d of %d operations", len(rows), len(ops))
	}
	return rows, nil
}

// Write is Transact for operations that select nothing.
func (c *Conn) Write(ops ...Op) error {
	_, err := Transact[struct{}](c, ops...)
	return err
}
