package inventory

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

var (
	hardwareWrites  = eventlog.Writes{Fields: []string{"metadata", "status"}}
	hostCheckWrites = eventlog.Writes{Fields: []string{"metadata.labels", "status.hardware", "status.interfaces"}}
)

// hardwareKeeper keeps each host's Hardware, and holds a host that differs from it.
// The Hardware is saved first and the host follows from it, so a crash between the two loses nothing.
type hardwareKeeper struct {
	service.Env
	hosts *reconcile.Loop[*api.Host]
	// reading keeps a fleet that is new to Metalbus from asking the back end all at once.
	reading chan struct{}
	// failed has, by a host's name, the last reading that there is no point in repeating soon.
	failed sync.Map
}

func keepHardware(ctx context.Context, env service.Env) {
	k := &hardwareKeeper{Env: env, reading: make(chan struct{}, 4)}
	steps := []reconcile.Step[*api.Host]{
		{Name: "accept differences", Done: nothingToAccept, Run: k.accept},
		{Name: "read inspection", Done: k.inspectionRead, Run: k.readInspection},
		{Name: "compare hardware", Done: k.compared, Run: k.compare},
		{Name: "read BMC", Done: k.bmcRead, Run: k.readBMC},
	}
	k.hosts = reconcile.New(reconcile.Spec[*api.Host]{
		Log: env.Log, Logger: env.Logger, Writes: hostCheckWrites,
		Plan: func(h *api.Host) []reconcile.Step[*api.Host] {
			if h.Status.ExternalID == "" || resource.Leaving(h) {
				return nil
			}
			return steps
		},
	})
	drop := []reconcile.Step[*api.Hardware]{{
		Name: "go with the host",
		Done: func(hw *api.Hardware) bool {
			h, ok := eventlog.Get[*api.Host](env.Log, api.Fleet, hw.Metadata.Name)
			return ok && h.Metadata.UID == hw.Status.HostUID
		},
		Run: k.dropHardware,
	}}
	records := reconcile.New(reconcile.Spec[*api.Hardware]{
		Log: env.Log, Logger: env.Logger, Writes: hardwareWrites, Plan: func(*api.Hardware) []reconcile.Step[*api.Hardware] { return drop },
	})
	// Following the host would wake its Hardware at each of its many events.
	eventlog.Watch(ctx, env.Log, func(old, now *api.Host) {
		if now == nil {
			k.failed.Delete(old.Metadata.Name)
			records.Wake(api.Fleet, old.Metadata.Name)
		}
	})
	var loops sync.WaitGroup
	loops.Go(func() { records.Run(ctx) })
	k.hosts.Run(ctx)
	loops.Wait()
}

// dropHardware needs no catching up: a host comes before its Hardware in the log.
func (k *hardwareKeeper) dropHardware(_ context.Context, hw *api.Hardware) reconcile.Result {
	hw.Metadata.Deletion = &api.Deletion{RequestedAt: resource.Now(), FinishedAt: resource.Now()}
	resource.SetCondition(hw, api.Condition{Type: api.ConditionReady, Status: api.False, Reason: "Deleted", Message: "deleted"})
	return reconcile.Next().As(events.Deleted)
}

// known gives the host's Hardware, which is empty if there is none. It must not be changed.
func (k *hardwareKeeper) known(h *api.Host) *api.HardwareStatus {
	if hw, ok := eventlog.Get[*api.Hardware](k.Log, api.Fleet, h.Metadata.Name); ok && hw.Status.HostUID == h.Metadata.UID {
		return &hw.Status
	}
	return &api.HardwareStatus{}
}

// record changes the host's Hardware, and creates it if need be.
func (k *hardwareKeeper) record(ctx context.Context, h *api.Host, change func(*api.HardwareStatus)) error {
	key := resource.KeyFor[*api.Hardware](api.Fleet, h.Metadata.Name)
	_, err := k.Log.Declare(hardwareWrites).Commit(ctx, key, func(prev *eventlog.Entry) (api.Object, events.What, error) {
		hw, what := &api.Hardware{Status: api.HardwareStatus{HostUID: h.Metadata.UID}}, events.Discovered
		if !prev.Exists() {
			hw.Metadata = api.Metadata{UID: uuid.NewString(), Generation: 1, CreatedAt: resource.Now()}
		} else if hw, what = prev.Copy().(*api.Hardware), events.Progressed; hw.Status.HostUID != h.Metadata.UID {
			return nil, "", errors.New("the Hardware of an earlier host of this name is still being deleted")
		}
		change(&hw.Status)
		hw.Status.ObservedGeneration = hw.Metadata.Generation
		resource.SetCondition(hw, api.Condition{Type: api.ConditionReady, Status: api.True, Reason: "Read", Message: "the hardware has been read"})
		return hw, what, nil
	})
	return err
}

// failedReading is one that gave nothing.
type failedReading struct {
	// attempt is any comparable value that stands for what was tried.
	attempt any
	at      time.Time
}

// failedAt gives the zero time unless attempt was the host's last failure.
func (k *hardwareKeeper) failedAt(h *api.Host, attempt any) time.Time {
	if last, ok := k.failed.Load(h.Metadata.Name); ok && last.(failedReading).attempt == attempt {
		return last.(failedReading).at
	}
	return time.Time{}
}

// setCheck leaves an empty one out of the status.
func setCheck(h *api.Host, change func(*api.HardwareCheck)) {
	check := resource.HardwareCheckOf(h)
	change(&check)
	if h.Status.Hardware = &check; reflect.DeepEqual(check, api.HardwareCheck{}) {
		h.Status.Hardware = nil
	}
}

// setUnreadable takes the notice back if message is empty.
func setUnreadable(h *api.Host, message string) {
	setCheck(h, func(check *api.HardwareCheck) {
		if message == "" {
			check.Unreadable = nil
		} else if check.Unreadable == nil || check.Unreadable.Message != message {
			check.Unreadable = &api.Notice{Reason: "HardwareUnreadable", Message: message, Since: resource.Now()}
		}
	})
}
