//go:build real && linux

package cabling_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, r.SetReadDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

// startDaemon leaves a process behind, which holds the returned pipe open.
func startDaemon(t *testing.T, rack *cabling.Rack, place string) *os.File {
	r, w := pipe(t)
	code, err := cabling.Exec(t.Context(), rack.ExecSocket(), cabling.Command{
		Place: place, Args: []string{"sh", "-c", "busybox setsid sleep 600 &"}, Stdout: w,
	})
	require.NoError(t, err)
	require.Zero(t, code)
	require.NoError(t, w.Close())
	// The shell ends before its child has become the daemon.
	sh(t, rack, place, `for i in $(seq 3000); do busybox ps | grep -q 'root *[s]leep 600' && exit; busybox usleep 10000; done; exit 1`)
	return r
}

func requireEnds(t *testing.T, output io.Reader) {
	t.Helper()
	_, err := io.ReadAll(output)
	require.NoError(t, err, "a process still holds the pipe")
}

func TestExecActsAsTheCallersOwnChild(t *testing.T) {
	rack := build(t, cabling.Bridges, 1)
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("GREETING", "hello")
	stdin, feed := pipe(t)
	output, stdout := pipe(t)
	_, err := feed.WriteString("typed\n")
	require.NoError(t, err)

	code, err := cabling.Exec(t.Context(), rack.ExecSocket(), cabling.Command{
		Place: cabling.Outside, Stdin: stdin, Stdout: stdout,
		Args: []string{"sh", "-c", `read line; echo "$line $GREETING $(pwd) $0"; busybox ip addr; exit 7`, "a \xff;b"},
	})
	require.NoError(t, err)
	assert.Equal(t, 7, code)
	require.NoError(t, stdout.Close())
	text, err := io.ReadAll(output)
	require.NoError(t, err)
	assert.Contains(t, string(text), "typed hello "+dir+" a \xff;b\n")
	assert.Contains(t, string(text), cabling.OutsideAddress)
}

func TestExecNamesWhatIsMissing(t *testing.T) {
	rack := build(t, cabling.Bridges, 1)
	run := func(place string, args ...string) error {
		_, err := cabling.Exec(t.Context(), rack.ExecSocket(), cabling.Command{Place: place, Args: args})
		return err
	}
	assert.ErrorContains(t, run("host-9", "true"), `no place "host-9"`)
	assert.ErrorContains(t, run("host-1", "no-such-program"), "no-such-program")
	assert.ErrorContains(t, run("host-1"), "no command")
	require.NoError(t, rack.Close())
	assert.ErrorContains(t, run("host-1", "true"), "`metalbus dev` running")
}

func TestACommandEndsWithItsCaller(t *testing.T) {
	rack := build(t, cabling.Bridges, 1)
	output, stdout := pipe(t)
	ctx, leave := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := cabling.Exec(ctx, rack.ExecSocket(), cabling.Command{
			Place: "host-1", Args: []string{"sh", "-c", "sleep 600 & echo started; wait"}, Stdout: stdout,
		})
		result <- err
	}()
	lines := bufio.NewReader(output)
	_, err := lines.ReadString('\n')
	require.NoError(t, err)

	leave()
	require.ErrorIs(t, <-result, context.Canceled)
	require.NoError(t, stdout.Close())
	requireEnds(t, lines)
}

func TestExecAdmitsOnlyTheSameUser(t *testing.T) {
	rack := build(t, cabling.Bridges, 1)
	err := rack.Do(cabling.Outside, func() error {
		// Only this thread, which is thrown away, becomes another user. It keeps
		// root's access to files, so that the refusal is the service's own.
		const nobody = 65534
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, nobody, 0); errno != 0 {
			return errno
		}
		if err := unix.Setfsuid(0); err != nil {
			return err
		}
		_, err := cabling.Exec(t.Context(), rack.ExecSocket(), cabling.Command{Place: "host-1", Args: []string{"true"}})
		return err
	})
	assert.ErrorContains(t, err, "only the user who runs the rack")
}
