package api

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/access"
	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/service"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/admit"
	"github.com/metalbus/metalbus/services/api/internal/problem"
)

// serveAccess signs credentials for the operator until stop is called.
func serveAccess(ctx context.Context, env service.Env) (stop func(), err error) {
	return subscribe(env.NATS, access.Subject, func(msg *nats.Msg) {
		token, err := sign(ctx, env, msg.Data)
		reply := access.Reply{Token: token}
		if err != nil {
			reply.Error = &events.FieldError{Code: events.CodeUnavailable, Message: "the tenant cannot be read just now: ask again"}
			errors.As(err, reply.Error)
		}
		data, _ := json.Marshal(reply) // it holds only text
		_ = msg.Respond(data)          // the operator asks again
	})
}

func sign(ctx context.Context, env service.Env, body []byte) (string, error) {
	var grant access.Grant
	if json.Unmarshal(body, &grant) != nil {
		return "", events.FieldError{Code: events.CodeMalformed, Message: "the request for credentials is not valid JSON"}
	}
	var problems problem.List
	if admit.Name("tenant", grant.Tenant, &problems); len(problems) > 0 {
		return "", problems[0]
	}
	tenant := bus.Fleet()
	if grant.Tenant != api.Fleet {
		var err error
		if tenant, err = eventlog.Fetch[*api.Tenant](ctx, env.Log, api.Fleet, grant.Tenant); errors.Is(err, eventlog.ErrNotFound) {
			return "", events.FieldError{Code: events.CodeNotFound, Message: "tenant " + grant.Tenant + " does not exist: make it with `metalbus tenant create`"}
		} else if err != nil {
			return "", err
		}
	}
	token, err := env.Accounts.Sign(tenant, grant)
	if err == nil {
		// This is the operator's record of the keys that can be revoked.
		env.Logger.Info("credentials were issued", zap.String("tenant", grant.Tenant), zap.String("user", grant.User), zap.Bool("readOnly", grant.ReadOnly))
	}
	return token, err
}

// subscribe calls handle until stop is called, which waits for the last call.
// The queue group keeps answers single while replicas change over.
func subscribe(conn *nats.Conn, subject string, handle nats.MsgHandler) (stop func(), err error) {
	sub, err := conn.QueueSubscribe(subject, service.API, handle)
	if err != nil {
		return nil, err
	}
	closed := make(chan struct{})
	sub.SetClosedHandler(func(string) { close(closed) })
	return func() {
		_ = sub.Unsubscribe() // fails only on a connection that is closed, which ends the subscription too
		<-closed
	}, nil
}
