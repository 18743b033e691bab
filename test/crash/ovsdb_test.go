package crash

import (
	"bytes"
	"encoding/json"
	"net"
	"strings"
	"sync"
)

// proxyOVSDB makes each call to a database an effect. A fault ends the session.
func (r *run) proxyOVSDB(name, address string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	var sessions sync.WaitGroup
	sessions.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			sessions.Go(func() {
				defer client.Close()
				if server, err := net.Dial("unix", strings.TrimPrefix(address, "unix:")); err == nil {
					defer server.Close()
					r.relay("ovsdb "+name, client, server)
				}
			})
		}
	})
	r.closers = append(r.closers, func() { listener.Close(); sessions.Wait() })
	return "tcp:" + listener.Addr().String(), nil
}

// rpc is a message of RFC 7047.
type rpc struct {
	Method string          `json:"method,omitempty"`
	Params json.RawMessage `json:"params,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  json.RawMessage `json:"error,omitempty"`
	ID     json.RawMessage `json:"id"`
}

func (call rpc) sort() string {
	for _, op := range []string{"insert", "delete", "update", "mutate", "select"} {
		if bytes.Contains(call.Params, []byte(`"op":"`+op+`"`)) {
			return op
		}
	}
	return call.Method
}

// relay relies on the driver's making one call at a time, and on its ignoring notifications.
func (r *run) relay(name string, client, server net.Conn) {
	calls, answers := json.NewDecoder(client), json.NewDecoder(server)
	for {
		var call, answer rpc
		if calls.Decode(&call) != nil {
			return
		}
		err := r.effect(name+" "+call.sort(), func() error {
			err := json.NewEncoder(server).Encode(call)
			for err == nil {
				answer = rpc{}
				switch err = answers.Decode(&answer); answer.Method {
				case "":
					return err
				case "echo":
					err = json.NewEncoder(server).Encode(rpc{Result: answer.Params, Error: json.RawMessage("null"), ID: answer.ID})
				}
			}
			return err
		})
		if err != nil || json.NewEncoder(client).Encode(answer) != nil {
			return
		}
	}
}
