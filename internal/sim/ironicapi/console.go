package ironicapi

import (
	"bufio"
	"context"
	"io"
	"net"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

const serialConsole = "ipmitool-socat"

// socat is the listener that a conductor runs for a node's console.
type socat struct {
	address string
	stop    context.CancelFunc
}

func (s *Server) console(_ *call, n *row) (any, error) {
	if !n.Fields.flag("console_enabled") {
		return record{"console_enabled": false, "console_info": nil}, nil
	}
	address := "127.0.0.1:None" // as Ironic has it after an undeploy
	if running, ok := s.consoles[n]; ok {
		address = running.address
	}
	return record{"console_enabled": true, "console_info": record{"type": "socat", "url": "tcp://" + address}}, nil
}

func (s *Server) setConsole(c *call, n *row) (any, error) {
	args, err := c.arguments("enabled")
	m, on := s.linked(n), args.flag("enabled")
	switch {
	case err != nil:
		return nil, err
	case n.Fields["console_interface"] != serialConsole || m == nil:
		return nil, invalid("Driver %s does not support console (disabled or not implemented).", hardwareType)
	case on == n.Fields.flag("console_enabled"):
		return nil, nil
	}
	if err := checkUnlocked(n); err != nil {
		return nil, err
	}
	if s.stopConsole(n); on {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		ctx, stop := context.WithCancel(context.Background())
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		s.consoles[n] = socat{address: listener.Addr().String(), stop: stop}
		go func() {
			// It takes one caller at a time.
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				s.playIPMITool(ctx, conn, m)
			}
		}()
	}
	s.set(n, record{"console_enabled": on, "last_error": nil})
	return nil, nil
}

// stopConsole leaves console_enabled as it is.
func (s *Server) stopConsole(n *row) {
	if running, ok := s.consoles[n]; ok {
		running.stop()
		delete(s.consoles, n)
	}
}

// StopConsoles ends every console. Call it inside store.DB.Update.
func (s *Server) StopConsoles() {
	for n := range s.consoles {
		s.stopConsole(n)
	}
}

// playIPMITool is `ipmitool sol activate`, with its escape: a tilde at the start of a line.
func (s *Server) playIPMITool(ctx context.Context, conn net.Conn, m *hardware.Machine) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	output := make(chan string, 1<<12)
	say := func(text string) {
		select {
		case output <- text:
		default: // a serial port waits for nobody
		}
	}
	go func() {
		for {
			select {
			case text := <-output:
				_, _ = io.WriteString(conn, text) // the reader below notices a failure
			case <-ctx.Done():
				return
			}
		}
	}()
	s.change(func() {
		if ctx.Err() == nil {
			say("Info: the BMC at bmc." + m.Name + ".invalid is slow\r\n[SOL Session operational.  Use ~? for help]\r\n")
			m.Connect(say)
		}
	})
	keys, lineStart := bufio.NewReader(conn), true
	for key, err := keys.ReadByte(); err == nil; key, err = keys.ReadByte() {
		if lineStart && key == '~' {
			if key, _ = keys.ReadByte(); key != '~' {
				return
			}
		}
		lineStart = key == '\r' || key == '\n'
		s.change(func() { m.Type(key) })
	}
}
