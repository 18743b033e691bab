package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// answerPatience is how long a server that is away is waited for.
const answerPatience = 2 * time.Second

// Server is what one server says of its store.
type Server struct {
	Name       string
	SyncAlways bool
	// Used and Limit are in bytes. At the limit it refuses all writes.
	Used, Limit uint64
}

// Servers asks each server, which needs Keys. size is how many there should be.
func (b *Bus) Servers(ctx context.Context) (servers []Server, size int, err error) {
	size = 1
	err = askAll(ctx, b, "JSZ", func(answer server.ServerAPIJszResponse) (enough bool) {
		if answer.Data == nil || answer.Data.Disabled {
			return false
		}
		config := answer.Data.Config
		servers = append(servers, Server{Name: answer.Server.Name, SyncAlways: config.SyncAlways, Used: answer.Data.Store, Limit: uint64(config.MaxStore)})
		if answer.Data.Meta != nil {
			size = max(size, answer.Data.Meta.Size)
		}
		return len(servers) >= size
	})
	return servers, size, err
}

// Complaints has what each of that many servers finds wrong with itself, by name.
func (b *Bus) Complaints(ctx context.Context, servers int) (map[string]string, error) {
	complaints := map[string]string{}
	return complaints, askAll(ctx, b, "HEALTHZ", func(answer server.ServerAPIHealthzResponse) (enough bool) {
		if answer.Data != nil && answer.Data.Error != "" {
			complaints[answer.Server.Name] = answer.Data.Error
		}
		servers--
		return servers <= 0
	})
}

// askAll fails only if no server answers.
func askAll[T any](ctx context.Context, b *Bus, topic string, take func(T) (enough bool)) error {
	return ask(ctx, b, topic, nil, take)
}

func ask[T any](ctx context.Context, b *Bus, topic string, question []byte, take func(T) (enough bool)) error {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	answers, err := b.system.SubscribeSync(b.system.NewInbox())
	if err != nil {
		return err
	}
	defer answers.Unsubscribe() //nolint:errcheck // fails only on a connection that is closed
	if err := b.system.PublishRequest("$SYS.REQ.SERVER.PING."+topic, answers.Subject, question); err != nil {
		return err
	}
	for first := true; ; first = false {
		msg, err := answers.NextMsgWithContext(ctx)
		if err != nil && !first {
			return nil //nolint:nilerr // the others are away
		}
		var answer T
		if err == nil {
			err = json.Unmarshal(msg.Data, &answer)
		}
		if err != nil {
			return fmt.Errorf("ask the servers about themselves: %w", err)
		}
		if take(answer) {
			return nil
		}
	}
}
