package serial

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/store/consolelog"
)

// serve answers api's calls until ctx ends. api bounds how many there are.
func (k *Keeper) serve(ctx context.Context) {
	calls := make(chan *nats.Msg, 4096)
	sub, err := k.NATS.ChanSubscribe(consolelog.LiveSubject, calls)
	if err != nil {
		k.Logger.Error("cannot serve the serial consoles", zap.Error(err))
		return
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	for {
		select {
		case <-ctx.Done():
			return
		case msg := <-calls:
			k.running.Go(func() {
				var call consolelog.Call
				if json.Unmarshal(msg.Data, &call) == nil {
					reply, _ := json.Marshal(k.answer(ctx, call)) // it holds only text and numbers
					_ = msg.Respond(reply)                        // the caller asks again
				}
			})
		}
	}
}

func (k *Keeper) answer(ctx context.Context, call consolelog.Call) (reply consolelog.Reply) {
	ctx, cancel := context.WithTimeout(ctx, consolelog.LiveWait)
	defer cancel()
	var c *console
	reply.Offset, reply.Offline = call.Offset, "the instance has no host"
	if i, exists := k.current(call.Instance); exists {
		c = k.follow(i)
		_, reply.Offline = gate(i)
	}
	switch {
	case c != nil && call.Input != "":
		reply.Offline = c.typeIn(ctx, call.Input)
	case c != nil:
		return c.read(ctx, call)
	case call.Wait && call.Offline == reply.Offline:
		reconcile.Sleep(ctx, time.Second) // the first boot is still to come, and none of it is missed
	}
	return reply
}
