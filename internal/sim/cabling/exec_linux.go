package cabling

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// A caller sends one byte that carries its three standard descriptors, then an
// execRequest, and gets an execReply. They are gob: arguments need not be UTF-8.
type (
	execRequest struct {
		Place, Path, Dir string
		Args, Env        []string
	}
	execReply struct {
		Code  int
		Error string
	}
)

const maxExecRequest = 4 << 20

// ExecSocket is the socket to give Exec.
func (r *Rack) ExecSocket() string { return filepath.Join(r.dir, "exec.sock") }

// atSocket gives use a short name for a socket: an address holds only 107 bytes.
func atSocket[T any](path string, use func(*net.UnixAddr) (T, error)) (made T, err error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return made, err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))})
}

// Exec runs a command in the rack behind a socket, with this process's
// environment and working directory, and returns its exit code. The command is
// killed if ctx or this process ends first. A nil stream is /dev/null.
func Exec(ctx context.Context, socket string, c Command) (int, error) {
	if len(c.Args) == 0 {
		return 0, errors.New("no command to run")
	}
	path, err := exec.LookPath(c.Args[0])
	if err != nil {
		return 0, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	conn, err := atSocket(socket, func(a *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, a) })
	if err != nil {
		return 0, fmt.Errorf("reach the rack at %s (is `metalbus dev` running on this machine, as this user?): %w", socket, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var reply execReply
	err = sendStreams(conn, c.Stdin, c.Stdout, c.Stderr)
	if err == nil {
		err = gob.NewEncoder(conn).Encode(execRequest{Place: c.Place, Path: path, Dir: dir, Args: c.Args, Env: os.Environ()})
	}
	// A refusal can arrive before the request is sent, and says more than a broken pipe.
	if lost := gob.NewDecoder(conn).Decode(&reply); lost != nil {
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return 0, fmt.Errorf("the rack stopped while running %s in %s: %w", c.Args[0], c.Place, errors.Join(err, lost))
	}
	if reply.Error != "" {
		return 0, errors.New(reply.Error)
	}
	return reply.Code, nil
}

func sendStreams(conn *net.UnixConn, streams ...*os.File) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err == nil {
		defer null.Close()
		var fds []int
		for _, stream := range streams {
			if stream == nil {
				stream = null
			}
			fds = append(fds, int(stream.Fd()))
		}
		_, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
	}
	if err != nil {
		return errors.Join(err, conn.CloseWrite())
	}
	return nil
}

// execService runs commands for other processes of the same user.
type execService struct {
	rack     *Rack
	listener *net.UnixListener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func serveExec(r *Rack) (*execService, error) {
	if err := os.Remove(r.ExecSocket()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := atSocket(r.ExecSocket(), func(a *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", a) })
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", r.ExecSocket(), err)
	}
	listener.SetUnlinkOnClose(false) // The short name means something else by then.
	ctx, cancel := context.WithCancel(context.Background())
	s := &execService{rack: r, listener: listener, cancel: cancel}
	s.running.Go(func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				listener.Close() // So that callers fail, and do not hang.
				return
			}
			s.running.Go(func() { s.answer(ctx, conn) })
		}
	})
	return s, nil
}

func (s *execService) stop() {
	s.cancel()
	s.listener.Close()
	s.running.Wait()
	os.Remove(s.rack.ExecSocket())
}

func (s *execService) answer(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	code, err := s.run(ctx, conn)
	reply := execReply{Code: code}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = gob.NewEncoder(conn).Encode(reply) // The caller may have gone.
}

func (s *execService) run(ctx context.Context, conn *net.UnixConn) (int, error) {
	if err := checkSameUser(conn); err != nil {
		return 0, err
	}
	streams, err := receiveStreams(conn)
	release := sync.OnceFunc(func() {
		for _, stream := range streams {
			stream.Close()
		}
	})
	defer release()
	var request execRequest
	if err == nil {
		err = gob.NewDecoder(io.LimitReader(conn, maxExecRequest)).Decode(&request)
	}
	if err != nil {
		return 0, fmt.Errorf("read the command: %w", err)
	}

	ctx, callerGone := context.WithCancel(ctx)
	defer callerGone()
	s.running.Go(func() {
		_, _ = conn.Read(make([]byte, 1))
		callerGone()
	})
	cmd := exec.CommandContext(ctx, request.Path)
	// Never a nil Env, which would hand over this process's own.
	cmd.Args, cmd.Dir, cmd.Env = request.Args, request.Dir, append([]string{}, request.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = streams[0], streams[1], streams[2]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	if err := s.rack.Start(request.Place, cmd); err != nil {
		return 0, err
	}
	release()
	return netns.ExitCode(cmd.Wait())
}

func checkSameUser(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	closed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(closed, err); err != nil {
		return err
	}
	if int(peer.Uid) != os.Geteuid() {
		return errors.New("only the user who runs the rack may run commands in it")
	}
	return nil
}

// receiveStreams returns what it received even with an error, to be closed.
func receiveStreams(conn *net.UnixConn) ([]*os.File, error) {
	control := make([]byte, unix.CmsgSpace(3*4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no standard streams were sent")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	var streams []*os.File
	for _, fd := range fds {
		streams = append(streams, os.NewFile(uintptr(fd), "stream"))
	}
	if err != nil || len(streams) != 3 {
		return streams, errors.New("three standard streams must be sent")
	}
	return streams, nil
}
