package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	defaultTimeout = 30 * time.Second
	attemptTimeout = 10 * time.Second
	retryPause     = 200 * time.Millisecond
	// pollInterval bounds how long a lost live message goes unnoticed.
	pollInterval = 2 * time.Second
)

func bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, defaultTimeout)
}

// passingError is a reply that is worth asking again for.
type passingError struct{ error }

// call sends msg until read takes a reply, or gives an error that will not pass.
func (c *Client) call(ctx context.Context, msg *nats.Msg, read func(reply []byte) error) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	for {
		err := c.attempt(ctx, msg, read)
		if !errors.As(err, &passingError{}) {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return fmt.Errorf("%w: %s: %w (%w)", ErrUnreachable, msg.Subject, err, ctx.Err())
		}
	}
}

func (c *Client) attempt(ctx context.Context, msg *nats.Msg, read func(reply []byte) error) error {
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	reply, err := c.conn.RequestMsgWithContext(ctx, msg)
	c.silence.note(c.conn, sent, err == nil)
	switch {
	case err == nil:
		return read(reply.Data)
	case errors.Is(err, nats.ErrConnectionClosed), errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("send to %s: %w", msg.Subject, err)
	case errors.Is(err, nats.ErrNoResponders):
		return passingError{errors.New("nothing listens: check that the api service runs and that the tenant exists")}
	case ctx.Err() != nil:
		return passingError{errors.New("no reply")}
	}
	return passingError{err}
}

// listen gives the messages on subject, and drops those that find the channel
// full: every caller also asks for what it may have missed.
func (c *Client) listen(subject string, capacity int) (<-chan *nats.Msg, func(), error) {
	messages := make(chan *nats.Msg, capacity)
	sub, err := c.conn.Subscribe(subject, func(msg *nats.Msg) {
		select {
		case messages <- msg:
		default:
		}
	})
	if err != nil {
		return nil, nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return messages, func() { _ = sub.Unsubscribe() }, nil // fails only on a closed connection
}
