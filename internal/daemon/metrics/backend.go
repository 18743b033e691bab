package metrics

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// refusals are answers of a back end that works.
var refusals = []error{
	backend.ErrNotFound, backend.ErrNotOurs, backend.ErrMaintenance, backend.ErrBMCLost, backend.ErrBusy, backend.ErrNoHealth,
	backend.ErrPower,
}

func resultOf(err error) string {
	_, failed := errors.AsType[*backend.Failure](err)
	_, unconsented := errors.AsType[*backend.ConsentError](err)
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case failed:
		return "failed"
	case unconsented, slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }):
		return "refused"
	}
	return "error"
}

// Backend returns driver with each of its calls counted and timed.
func (m *Metrics) Backend(service string, driver backend.Driver) backend.Driver {
	return measured{m: m, service: service, driver: driver}
}

type measured struct {
	m       *Metrics
	service string
	driver  backend.Driver
}

// measure is deferred.
func (d measured) measure(call string, start time.Time, err *error) {
	d.m.backendCalls.WithLabelValues(d.service, call, resultOf(*err)).Inc()
	d.m.backendTimes.WithLabelValues(d.service, call).Observe(time.Since(start).Seconds())
}

func (d measured) Name() string { return d.driver.Name() }

func (d measured) MissingConsent(imaged bool) error { return d.driver.MissingConsent(imaged) }

func (d measured) AcceptsUnprovenWipe() bool { return d.driver.AcceptsUnprovenWipe() }

func (d measured) List(ctx context.Context) (_ []backend.Host, err error) {
	defer d.measure("list", time.Now(), &err)
	return d.driver.List(ctx)
}

func (d measured) Interfaces(ctx context.Context) (_ map[string][]api.Interface, err error) {
	defer d.measure("interfaces", time.Now(), &err)
	return d.driver.Interfaces(ctx)
}

func (d measured) Get(ctx context.Context, id string) (_ backend.Host, err error) {
	defer d.measure("get", time.Now(), &err)
	return d.driver.Get(ctx, id)
}

func (d measured) Busy(ctx context.Context, last map[string]string) (_ map[string]string, err error) {
	defer d.measure("busy", time.Now(), &err)
	return d.driver.Busy(ctx, last)
}

func (d measured) Claim(ctx context.Context, id string, owner api.Owner) (err error) {
	defer d.measure("claim", time.Now(), &err)
	return d.driver.Claim(ctx, id, owner)
}

func (d measured) Release(ctx context.Context, id string, owner api.Owner) (err error) {
	defer d.measure("release", time.Now(), &err)
	return d.driver.Release(ctx, id, owner)
}

func (d measured) SetAside(ctx context.Context, id string, owner api.Owner) (err error) {
	defer d.measure("set_aside", time.Now(), &err)
	return d.driver.SetAside(ctx, id, owner)
}

func (d measured) Sign(ctx context.Context, id string, owner api.Owner, signature string) (err error) {
	defer d.measure("sign", time.Now(), &err)
	return d.driver.Sign(ctx, id, owner, signature)
}

func (d measured) CheckImage(ctx context.Context, id string, owner api.Owner, what backend.Deployment) (err error) {
	defer d.measure("check_image", time.Now(), &err)
	return d.driver.CheckImage(ctx, id, owner, what)
}

func (d measured) Shutdown(ctx context.Context, id string, owner api.Owner) (_ bool, err error) {
	defer d.measure("set_power", time.Now(), &err)
	return d.driver.Shutdown(ctx, id, owner)
}

func (d measured) Deploy(ctx context.Context, id string, owner api.Owner, what backend.Deployment) (_ bool, err error) {
	defer d.measure("deploy", time.Now(), &err)
	return d.driver.Deploy(ctx, id, owner, what)
}

func (d measured) SetPower(ctx context.Context, id string, owner api.Owner, want api.Power) (_ bool, err error) {
	defer d.measure("set_power", time.Now(), &err)
	return d.driver.SetPower(ctx, id, owner, want)
}

func (d measured) HoldOff(ctx context.Context, id string, owner api.Owner) (_ bool, err error) {
	defer d.measure("set_power", time.Now(), &err)
	return d.driver.HoldOff(ctx, id, owner)
}

func (d measured) Wipe(ctx context.Context, id string, owner api.Owner, attempt int64) (_ bool, err error) {
	defer d.measure("wipe", time.Now(), &err)
	return d.driver.Wipe(ctx, id, owner, attempt)
}

func (d measured) Health(ctx context.Context) (_ map[string]backend.Health, err error) {
	defer d.measure("health", time.Now(), &err)
	return d.driver.Health(ctx)
}
