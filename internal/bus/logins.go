package bus

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/metalbus/metalbus/internal/identity/member"
)

const (
	// openCheck is the pause between looks at the connections that stay open.
	openCheck = 30 * time.Minute
	// mostUnread bounds the reports that wait. A flood of logins loses some.
	mostUnread = 4096
)

// WatchLogins calls seen, one call at a time until ctx ends, for each login to any
// server, and now and then for each that is still open. Without accounts it returns at once.
func (b *Bus) WatchLogins(ctx context.Context, seen func(member.Sighting)) error {
	if b.Keys == nil {
		return nil
	}
	reports, inbox := make(chan *nats.Msg, mostUnread), b.system.NewInbox()
	for _, subject := range []string{"$SYS.ACCOUNT.*.CONNECT", "$SYS.SERVER.*.CLIENT.AUTH.ERR", inbox} {
		sub, err := b.system.ChanSubscribe(subject, reports)
		if err != nil {
			return err
		}
		defer sub.Unsubscribe() //nolint:errcheck // fails only on a connection that is closed
	}
	for next := time.After(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-next:
			next = time.After(openCheck)
			_ = b.system.PublishRequest("$SYS.REQ.SERVER.PING.CONNZ", inbox, []byte(`{"auth": true, "limit": 16384}`)) // the next look makes up for it
		case msg := <-reports:
			for _, s := range sightings(msg) {
				seen(s)
			}
		}
	}
}

func sightings(msg *nats.Msg) (all []member.Sighting) {
	var report struct {
		Client *server.ClientInfo `json:"client"`
		Data   server.Connz       `json:"data"`
	}
	_ = json.Unmarshal(msg.Data, &report) // what cannot be read reports nothing
	add := func(s member.Sighting, token string) {
		s.User, _ = jwt.DecodeUserClaims(token) // a refused login may have none
		if s.Refused || s.User != nil {
			all = append(all, s)
		}
	}
	if c := report.Client; c != nil {
		add(member.Sighting{Address: c.Host, New: true, Refused: strings.HasSuffix(msg.Subject, ".ERR")}, c.Jwt)
	}
	for _, c := range report.Data.Conns {
		add(member.Sighting{Address: c.IP}, c.JWT)
	}
	return all
}
