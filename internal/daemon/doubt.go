package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/store/records"
)

// DoubtSubject takes the reasons of the doubts that the operator ends, and
// gives those that were open. Only the operator's account reaches it.
const DoubtSubject = "metalbus.access.doubts"

// SignatureSubject gives true once the back end holds a signature that covers all
// that was written before the call, or false if it does not within signaturePatience.
const SignatureSubject = "metalbus.access.signature"

const signaturePatience = 8 * time.Second

// stoppedByDoubt are the services that erase, expire or power, or ask for that.
// Networking holds back by itself, since it must go on serving DHCP.
var stoppedByDoubt = []string{service.Inventory, service.Provisioning, service.Janitor, service.Pools, service.Remediation}

// errInDoubt ends a run that a doubt has stopped.
var errInDoubt = errors.New("the log is in doubt")

// runUnlessInDoubt waits until no doubt is open, and runs the service until one is.
func runUnlessInDoubt(ctx context.Context, name string, env service.Env) error {
	if !slices.Contains(stoppedByDoubt, name) {
		return services[name](ctx, env)
	}
	if !records.AwaitNoDoubt(ctx, env.Log) {
		return nil
	}
	run, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	records.Doubts(env.Log).Watch(run, func(_ string, _, now *records.Doubt) {
		if now != nil {
			stop(errInDoubt)
		}
	})
	checkLease := env.CheckLease
	env.CheckLease = func() error { return errors.Join(checkLease(), context.Cause(run)) }
	var err error
	if run.Err() == nil && (name == service.Provisioning || records.AwaitReview(run, env.Log)) {
		err = services[name](run, env)
	}
	if run.Err() != nil && ctx.Err() == nil {
		return errInDoubt
	}
	return err
}

func (d *Daemon) answerDoubts(ctx context.Context, msg *nats.Msg) {
	var (
		reasons []string
		reply   = signing.Reply[map[string]*records.Doubt]{Result: records.Doubts(d.Log).List()}
	)
	if revival := records.Revival(d.Log); revival != nil {
		reply.Result[records.ReasonRestored] = revival
	}
	if json.Unmarshal(msg.Data, &reasons) != nil {
		reply.Error = &events.FieldError{Code: events.CodeMalformed, Message: "the request is not a JSON list of reasons"}
	} else if err := records.EndDoubts(ctx, d.Log, reasons); err != nil {
		reply.Error = &events.FieldError{Code: events.CodeUnavailable, Message: "the log cannot be written just now: ask again"}
	}
	for _, reason := range reasons {
		if reply.Error == nil && reply.Result[reason] != nil {
			d.opts.Logger.Info("the operator has accepted the store as it is", zap.String("reason", reason))
		}
	}
	data, _ := json.Marshal(reply) // it holds only text and times
	_ = msg.Respond(data)          // the operator asks again
}

func (d *Daemon) answerSignature(ctx context.Context, msg *nats.Msg) {
	ctx, cancel := context.WithTimeout(ctx, signaturePatience)
	defer cancel()
	data, _ := json.Marshal(!records.InDoubt(d.Log) && records.AwaitSignature(ctx, d.Log)) // it is a bool
	_ = msg.Respond(data)                                                                  // the operator takes silence for false
}
