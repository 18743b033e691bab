package bus_test

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
)

func TestALoginThatTookTooLongIsTriedAgain(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "INFO {\"auth_required\": true}\r\n-ERR 'Authentication Timeout'\r\n")
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	var refusal error
	require.NoError(t, bus.Patiently(t.Context(), zap.NewNop(), "NATS", func() error {
		if refusal != nil {
			return nil
		}
		_, refusal = nats.Connect(listener.Addr().String(), nats.Timeout(time.Minute))
		return refusal
	}))
	require.ErrorContains(t, refusal, "Authentication Timeout")
}
