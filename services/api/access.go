package api

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/api"
)

// accessRate bounds a tenant's own orders, each of which can write a record.
var accessRate = config.Rate{PerSecond: 1, Burst: 100}

var errTooManyOrders = events.FieldError{Code: events.CodeUnavailable, Message: "the tenant asks for credentials and tokens too often: ask again"}

// issuer answers admins' orders for credentials and tokens.
type issuer struct {
	env  service.Env
	keys *account.Keys

	// mu makes the orders one at a time, so that limits hold.
	mu    sync.Mutex
	paces sync.Map // tenant to *rate.Limiter
}

// serveAccess answers signing.Call until stop is called.
func serveAccess(ctx context.Context, env service.Env) (stop func(), err error) {
	i := &issuer{env: env}
	if i.keys, err = account.KeysOf(env.Config.NATS); err != nil {
		return nil, err
	}
	conn, err := ownConnection(env.NATS, "access")
	if err != nil {
		return nil, err
	}
	stops := []func(){conn.Close}
	stop = func() {
		for _, stop := range stops {
			stop()
		}
	}
	for subject, handle := range map[string]nats.MsgHandler{signing.Subject: answerOrders(ctx, i, i.sign), token.Subject: answerOrders(ctx, i, i.keepTokens)} {
		for _, suffix := range []string{"", ".*"} {
			unsubscribe, err := subscribe(conn, subject+suffix, handle)
			if err != nil {
				stop()
				return nil, err
			}
			stops = append([]func(){unsubscribe}, stops...)
		}
	}
	return stop, nil
}

// asker is who has sent an order.
type asker struct {
	member.Caller
	header nats.Header
}

func answerOrders[Order, Result any](ctx context.Context, i *issuer, answer func(context.Context, asker, Order) (Result, error)) nats.MsgHandler {
	return func(msg *nats.Msg) {
		var (
			order Order
			reply signing.Reply[Result]
			err   error
		)
		caller, _ := member.CutStamp(msg.Subject)
		pace, _ := i.paces.LoadOrStore(caller.Tenant, newPace(caller.Tenant, accessRate))
		switch {
		case caller.Tenant != "" && !pace.(*rate.Limiter).Allow():
			err = errTooManyOrders
		case json.Unmarshal(msg.Data, &order) != nil:
			err = events.FieldError{Code: events.CodeMalformed, Message: "the request is not valid JSON"}
		default:
			i.mu.Lock()
			reply.Result, err = answer(ctx, asker{caller, msg.Header}, order)
			i.mu.Unlock()
		}
		if err != nil {
			reply = signing.Reply[Result]{Error: &events.FieldError{Code: events.CodeUnavailable, Message: "the tenant cannot be read just now: ask again"}}
			errors.As(err, reply.Error)
		}
		data, _ := json.Marshal(reply) // it holds only text and times
		_ = msg.Respond(data)          // the asker asks again
	}
}

// admit lets only an admin of the grant's tenant through. It ends the grant with
// the asker's credentials at the latest, and gives the store that acts for the asker.
func (i *issuer) admit(ctx context.Context, by asker, grant *token.Grant) (store token.Store, err error) {
	var problems problem.List
	if kinds.Name("tenant", grant.Tenant, &problems); grant.Member != "" {
		kinds.Name("member", grant.Member, &problems)
	}
	if len(problems) > 0 {
		return store, problems[0]
	}
	members := member.Directory{Log: i.env.Log}
	if err := members.Allow(by.Caller, grant.Tenant, api.RoleAdmin); err != nil {
		_ = i.env.Audit.Record(ctx, by.Entry(events.AuditAccessRefused, by.Tenant, "credentials or tokens: "+err.Error())) // it is refused either way
		return store, err
	}
	if i.keys != nil {
		expires, err := i.keys.AskerExpires(members, by.Caller, by.header)
		if err != nil {
			return store, err
		}
		if !i.outlivesAsker(by, *grant) {
			grant.Expires = signing.Sooner(grant.Expires, expires)
		}
	}
	return token.Store{Log: i.env.Log, Audit: i.env.Audit, By: by.Caller}, nil
}

func (i *issuer) keepTokens(ctx context.Context, by asker, order token.Order) ([]token.Info, error) {
	store, err := i.admit(ctx, by, &order.Grant)
	if err != nil {
		return nil, err
	}
	logger := i.env.Logger.With(zap.String("tenant", order.Tenant))
	if order.Add != "" {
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

func (i *issuer) sign(ctx context.Context, by asker, order signing.Grant) (signed string, err error) {
	grant := token.Grant{Tenant: order.Tenant, Member: order.Member, ReadOnly: order.ReadOnly, Expires: order.Expires, Note: order.Note}
	store, err := i.admit(ctx, by, &grant)
	if err != nil {
		return "", err
	}
	order.Expires = grant.Expires
	if err = store.AddCredentials(ctx, order.User, grant, func(tenant *api.Tenant, m *api.Member) (err error) {
		signed, err = i.env.Accounts.Sign(tenant, m, order)
		return err
	}); err != nil {
		return "", err
	}
	i.env.Logger.Info("credentials were issued", zap.String("tenant", order.Tenant), zap.String("user", order.User), zap.Bool("readOnly", order.ReadOnly))
	return signed, nil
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
