package ovs

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

const redialEvery = time.Second

var _ fabric.Watcher = (*Switch)(nil)

// Watch implements fabric.Watcher. ovs-vswitchd keeps its rules in memory, so they last
// no longer than a connection to it does.
func (s *Switch) Watch(ctx context.Context, forgot func()) {
	onAnswer := func() {}
	for ctx.Err() == nil {
		if server := s.rulesAt.Load(); server != nil {
			stayConnected(ctx, *server, onAnswer)
			onAnswer = forgot
		}
		select {
		case <-ctx.Done():
		case <-time.After(redialEvery):
		}
	}
}

// stayConnected returns once the bridge is gone. TCP's keep-alives tell of one that has lost power.
func stayConnected(ctx context.Context, server ovsdb.Address, onAnswer func()) {
	socket, err := server.Dial(ctx)
	if err != nil {
		return
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	if _, err := exchange(socket, featuresReply, message(hello), message(featuresRequest)); err == nil {
		onAnswer()
		_, _ = exchange(socket, featuresReply) // None comes, and probes are answered meanwhile.
	}
}
