package daemon

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// DefaultClass names the NetworkClass that a new installation is given.
const DefaultClass = "default"

type setupStep struct {
	DoneAt time.Time `json:"doneAt"`
}

// Once runs do unless the log says that the step of that name is done, so what
// the operator later removes stays removed. do must be safe to repeat.
func (d *Daemon) Once(ctx context.Context, step string, do func() error) error {
	steps := eventlog.NewRecords[setupStep](d.Log, "setup")
	if steps.Get(step) != nil {
		return nil
	}
	if err := do(); err != nil {
		return err
	}
	return steps.Update(ctx, step, func(*setupStep) (*setupStep, error) { return &setupStep{DoneAt: time.Now().UTC()}, nil })
}

// Create asks for one of the operator's resources, unless it exists.
func (d *Daemon) Create(ctx context.Context, name string, o api.Object) error {
	kind := api.KindOf(o)
	operator := client.New(d.Bus.Conn, api.Fleet).For(api.Fleet)
	if _, err := operator.Get(ctx, kind, name); !client.HasCode(err, events.CodeNotFound) {
		return err
	}
	*o.Head() = api.Header{APIVersion: api.Version, Kind: kind.Name, Metadata: api.Metadata{Name: name}}
	_, err := operator.Apply(ctx, o, client.WithSource("/metalbus/setup"))
	return err
}

// offerDefaultClass makes an installation with one fabric manager usable
// without a manifest. It returns when that is settled or ctx ends.
func (d *Daemon) offerDefaultClass(ctx context.Context, managers []config.NetworkManager) {
	manager, ok := onlyFabricManager(managers)
	if !ok {
		return
	}
	ctx, settled := context.WithCancel(ctx)
	defer settled()
	reconcile.Periodic{Name: "making the default NetworkClass", Logger: d.opts.Logger, Work: func(ctx context.Context) (time.Duration, error) {
		err := d.Once(ctx, "default-class", func() error {
			if err := d.Log.Sync(ctx); err != nil || len(eventlog.List[*api.NetworkClass](d.Log)) > 0 {
				return err
			}
			return d.Create(ctx, DefaultClass, &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: manager, Default: true}})
		})
		if err == nil {
			settled()
		}
		return time.Second, err
	}}.Run(ctx)
}

func onlyFabricManager(managers []config.NetworkManager) (name string, ok bool) {
	count := 0
	for _, m := range managers {
		if m.Role == "" || m.Role == string(fabric.RoleFabric) {
			name, count = m.Name, count+1
		}
	}
	return name, count == 1
}
