package api

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// serveOperator answers signing.Call on one subject until stop is called. answer
// gets the end of the asker's credentials, which nothing that it issues may outlive.
func serveOperator[Request, Result any](ctx context.Context, env service.Env, subject string,
	answer func(_ context.Context, _ service.Env, _ Request, askerExpires time.Time) (Result, error),
) (stop func(), err error) {
	keys, err := account.KeysOf(env.Config.NATS)
	if err != nil {
		return nil, err
	}
	answerAsker := func(request Request, header nats.Header) (none Result, err error) {
		var expires time.Time
		if keys != nil {
			if expires, err = keys.AskerExpires(header); err != nil {
				return none, err
			}
		}
		return answer(ctx, env, request, expires)
	}
	return subscribe(env.NATS, subject, func(msg *nats.Msg) {
		var (
			request Request
			reply   signing.Reply[Result]
		)
		if json.Unmarshal(msg.Data, &request) != nil {
			reply.Error = &events.FieldError{Code: events.CodeMalformed, Message: "the request is not valid JSON"}
		} else if result, err := answerAsker(request, msg.Header); err != nil {
			reply.Error = &events.FieldError{Code: events.CodeUnavailable, Message: "the tenant cannot be read just now: ask again"}
			errors.As(err, reply.Error)
		} else {
			reply.Result = result
		}
		data, _ := json.Marshal(reply) // it holds only text and times
		_ = msg.Respond(data)          // the operator asks again
	})
}

func keepTokens(ctx context.Context, env service.Env, order token.Order, askerExpires time.Time) ([]token.Info, error) {
	var problems problem.List
	if kinds.Name("tenant", order.Tenant, &problems); len(problems) > 0 {
		return nil, problems[0]
	}
	store, logger := token.Store{Log: env.Log}, env.Logger.With(zap.String("tenant", order.Tenant))
	if order.Add != "" {
		order.Expires = signing.Sooner(order.Expires, askerExpires)
		id, err := store.Add(ctx, order.Add, order.Grant)
		if err != nil {
			return nil, err
		}
		logger.Info("a token was issued", zap.String("id", id), zap.Bool("readOnly", order.ReadOnly))
	}
	if order.Revoke != "" {
		if err := store.Revoke(ctx, order.Tenant, order.Revoke); err != nil {
			return nil, err
		}
		logger.Info("a token was revoked", zap.String("id", order.Revoke))
	}
	return store.List(ctx, order.Tenant)
}

func sign(ctx context.Context, env service.Env, grant signing.Grant, askerExpires time.Time) (string, error) {
	var problems problem.List
	if kinds.Name("tenant", grant.Tenant, &problems); len(problems) > 0 {
		return "", problems[0]
	}
	tenant := account.Fleet()
	if grant.Tenant != api.Fleet {
		var err error
		if tenant, err = eventlog.Fetch[*api.Tenant](ctx, env.Log, api.Fleet, grant.Tenant); errors.Is(err, eventlog.ErrNotFound) {
			return "", events.FieldError{Code: events.CodeNotFound, Message: "tenant " + grant.Tenant + " does not exist: make it with `metalbus tenant create`"}
		} else if err != nil {
			return "", err
		}
	}
	grant.Expires = signing.Sooner(grant.Expires, askerExpires)
	signed, err := env.Accounts.Sign(tenant, grant)
	if err == nil {
		// This is the operator's record of the keys that can be revoked.
		env.Logger.Info("credentials were issued", zap.String("tenant", grant.Tenant), zap.String("user", grant.User), zap.Bool("readOnly", grant.ReadOnly))
	}
	return signed, err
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
