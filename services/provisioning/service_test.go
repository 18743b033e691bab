package provisioning

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap/zaptest"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

// strictBackend answers what needs no contact, and panics at any other call.
type strictBackend struct{ backend.Driver }

func (strictBackend) AcceptsUnprovenWipe() bool { return false }

// idleProvisioner runs no loop.
func idleProvisioner(t *testing.T) *provisioner {
	return newProvisioner(t.Context(), service.Env{Config: &config.Config{}, Logger: zaptest.NewLogger(t), Log: logtest.New(t).Log, Hosts: strictBackend{}})
}

func TestAClaimThatItsInstanceStopsNamingIsNoticedWithNoEventOfTheHost(t *testing.T) {
	p := idleProvisioner(t)
	i := logtest.Create(t, p.Log, "demo", "web", &api.Instance{Status: api.InstanceStatus{NextHost: &api.HostRef{Name: "h"}}})
	h := logtest.Create(t, p.Log, api.Fleet, "h", &api.Host{Status: api.HostStatus{Owner: new(resource.OwnerOf(i))}})
	// The recovery's refusal is the last step, so the owner has been checked by then.
	logtest.Edit(t, p.Log, api.Fleet, "h", func(h *api.Host) { h.Spec.RecoverTrigger = 1 })
	logtest.Run(t, func(ctx context.Context) error { p.hosts.Run(ctx); return nil })
	logtest.Await(t, p.Log, api.Fleet, "h", noRecoveryAsked)

	logtest.Edit(t, p.Log, "demo", "web", func(i *api.Instance) { i.Status.NextHost = nil })
	h = logtest.Await(t, p.Log, api.Fleet, h.Metadata.Name, func(h *api.Host) bool { return h.Status.Owner == nil })
	assert.Equal(t, resource.ReasonOrphaned, h.Status.Quarantine.Reason)
}

func TestTheDefaultClassIsTheOldestThatIsNotBeingDeleted(t *testing.T) {
	p := idleProvisioner(t)
	for _, name := range []string{"going", "oldest", "third", "fourth"} {
		logtest.Create(t, p.Log, api.Fleet, name, &api.NetworkClass{Spec: api.NetworkClassSpec{Default: true}})
	}
	logtest.Delete[*api.NetworkClass](t, p.Log, api.Fleet, "going")
	logtest.Create(t, p.Log, "demo", "net", &api.VirtualNetwork{})
	logtest.Create(t, p.Log, "demo", "sub", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "net"}})
	for range 20 { // the view has them in no order
		class, _ := p.classOf(p.Log.NewReader(func() {}), "demo", api.NetworkAttachment{Subnet: "sub"})
		assert.Equal(t, "oldest", class.Metadata.Name)
	}
}

func TestAUsedHostIsErasedThoughItsHealthIsNeverRead(t *testing.T) {
	p := idleProvisioner(t)
	p.Config.Provisioning.MaxErases = 1
	logtest.Create(t, p.Log, api.Fleet, "h", &api.Host{Status: api.HostStatus{Used: true}})
	logtest.Edit(t, p.Log, api.Fleet, "h", func(h *api.Host) {
		h.Metadata.CreatedAt = h.Metadata.CreatedAt.Add(300*time.Millisecond - resource.NewFor(h))
	})
	logtest.Run(t, func(ctx context.Context) error { p.runEraser(ctx); return nil })
	logtest.Await(t, p.Log, api.Fleet, "h", resource.Recovering)
}
