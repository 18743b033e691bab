package api

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/requests"
)

// tenantDefaults are what each new tenant is given.
func tenantDefaults(settings config.API) []api.Object {
	network := settings.DefaultNetwork.String()
	return []api.Object{
		&api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: network}},
		&api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: kinds.Default, IPv4CIDR: settings.DefaultSubnet.String(), DHCP: new(true)}},
		&api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: kinds.Default, Ingress: []api.Rule{{Protocol: "all", CIDR: network}}}},
	}
}

func defaultKey(tenant string, o api.Object) resource.Key {
	return resource.Key{Tenant: tenant, Kind: api.KindOf(o).Token(), Name: kinds.Default}
}

// createDefault stores o under the name default, unless that exists.
func createDefault(ctx context.Context, log *eventlog.Log, tenant string, o api.Object) error {
	_, err := log.Declare(desiredState).Commit(ctx, defaultKey(tenant, o), func(prev *eventlog.Entry) (api.Object, events.What, error) {
		if prev.Exists() {
			return nil, "", nil
		}
		o.Head().Metadata = api.Metadata{UID: uuid.NewString(), Generation: 1, CreatedAt: resource.Now()}
		return o, events.Created, nil
	})
	return err
}

// deleteDefault begins the deletion of what createDefault made.
func deleteDefault(ctx context.Context, log *eventlog.Log, tenant string, o api.Object) error {
	return beginDeletion(ctx, log, defaultKey(tenant, o))
}

func beginDeletion(ctx context.Context, log *eventlog.Log, key resource.Key) error {
	_, err := log.Declare(desiredState).Commit(ctx, key, func(prev *eventlog.Entry) (api.Object, events.What, error) {
		if !prev.Exists() || resource.Deleting(prev.Object) {
			return nil, "", nil
		}
		next := prev.Copy()
		next.Head().Metadata.Generation++
		next.Head().Metadata.Deletion = &api.Deletion{RequestedAt: resource.Now()}
		return next, events.Deleting, nil
	})
	return err
}

// offerDefaultClass makes an installation with one fabric manager usable
// without a manifest. It returns when that is settled or ctx ends.
func offerDefaultClass(ctx context.Context, env service.Env, handler *requests.Handler) {
	fabrics := slices.DeleteFunc(slices.Clone(env.Managers), func(m fabric.Manager) bool { return m.Role != fabric.RoleFabric })
	if len(fabrics) != 1 || !records.AwaitReview(ctx, env.Log) {
		return
	}
	ctx, settled := context.WithCancel(ctx)
	defer settled()
	reconcile.Periodic{Name: "making the default NetworkClass", Logger: env.Logger, Work: func(ctx context.Context) (time.Duration, error) {
		err := records.Once(ctx, env.Log, "default-class", func() error {
			defer handler.Lock(api.Fleet)()
			if len(eventlog.List[*api.NetworkClass](env.Log)) > 0 {
				return nil
			}
			return createDefault(ctx, env.Log, api.Fleet, &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: fabrics[0].Name, Default: true}})
		})
		if err == nil {
			settled()
		}
		return time.Second, err
	}}.Run(ctx)
}
