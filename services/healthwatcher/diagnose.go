package healthwatcher

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/redfish"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// patience is how long bad news waits for the names of the parts. A BMC that is
	// slower, or dead, must not hold it up, so its answer follows in an event of its own.
	patience        = 3 * time.Second
	diagnoseTimeout = 3 * time.Minute
	diagnosesAtOnce = 64
	// A whole chassis can fail at once.
	maxPartsKept, maxPartsNamed = 32, 5
)

// diagnoser asks a BMC which parts fail, once for each change of its host's health.
type diagnoser struct {
	read func(context.Context, *api.Host) ([]api.FailingPart, error)
	// answered is called when a host's diagnosis is in.
	answered func(resource.Key)
	slots    chan struct{}
	running  sync.WaitGroup
	// asked has an *inquiry by each host's name, until its answer is in the log.
	asked sync.Map
}

type inquiry struct {
	uid, health string
	// answer is set before done is closed.
	answer *api.Diagnosis
	done   chan struct{}
}

// needsDiagnosis is true of a host whose BMC can be asked, and has not been asked about this health.
func needsDiagnosis(h *api.Host, health string) bool {
	if health != "Warning" && health != "Critical" || h.Spec.BMC == nil || health == h.Status.Health && h.Status.Diagnosis != nil {
		return false
	}
	address, _ := resource.ParseBMCAddress(h.Spec.BMC.Address)
	return !address.IPMI
}

func (d *diagnoser) find(h *api.Host, health string) *inquiry {
	if found, ok := d.asked.Load(h.Metadata.Name); ok {
		if q := found.(*inquiry); q.uid == h.Metadata.UID && q.health == health {
			return q
		}
	}
	return nil
}

// ask starts the inquiries that the reading calls for, and waits a little for their answers.
func (d *diagnoser) ask(ctx context.Context, hosts []*api.Host, r *reading) {
	var started []*inquiry
	for _, h := range hosts {
		switch now, listed := healthOf(h, r); {
		case !needsDiagnosis(h, now.Value):
			d.asked.Delete(h.Metadata.Name)
		case listed && !now.BMCLost && d.find(h, now.Value) == nil:
			started = append(started, d.start(ctx, h, now.Value))
		}
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, q := range started {
		select {
		case <-q.done:
		case <-waiting.Done():
		}
	}
}

func (d *diagnoser) start(ctx context.Context, h *api.Host, health string) *inquiry {
	q := &inquiry{uid: h.Metadata.UID, health: health, done: make(chan struct{})}
	d.asked.Store(h.Metadata.Name, q)
	d.running.Go(func() {
		d.slots <- struct{}{}
		parts, err := d.read(ctx, h)
		<-d.slots
		if q.answer = (&api.Diagnosis{FailingParts: parts[:min(len(parts), maxPartsKept)]}); err != nil {
			q.answer.Error = err.Error()
		}
		if ctx.Err() == nil {
			close(q.done)
			d.answered(resource.KeyOf(h))
		}
	})
	return q
}

// answer gives nil while there is none.
func (d *diagnoser) answer(h *api.Host, health string) *api.Diagnosis {
	if q := d.find(h, health); q != nil {
		select {
		case <-q.done:
			return q.answer
		default:
		}
	}
	return nil
}

func failingParts(env service.Env) func(context.Context, *api.Host) ([]api.FailingPart, error) {
	return func(ctx context.Context, h *api.Host) ([]api.FailingPart, error) {
		ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
		defer cancel()
		bmc, err := env.BMCOf(ctx, nil, h)
		if err != nil {
			return nil, err
		}
		client, err := redfish.Open(ctx, bmc)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		return client.FailingParts()
	}
}

// naming ends a condition's message, which the tenant sees too.
func naming(d *api.Diagnosis) string {
	if d == nil || len(d.FailingParts) == 0 {
		return ""
	}
	var names []string
	for _, part := range d.FailingParts[:min(len(d.FailingParts), maxPartsNamed)] {
		names = append(names, fmt.Sprintf("%s %.60q (%s)", part.Type, part.Name, part.Health))
	}
	if more := len(d.FailingParts) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return ": " + strings.Join(names, ", ")
}
