// Package simplays gives the AWX stand-in quick playbooks for the manager
// `jobs`. They know only their variables, and work on a simulated rack.
package simplays

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/jobnet"
	"github.com/metalbus/metalbus/internal/drivers/networks/simnet"
	"github.com/metalbus/metalbus/pkg/api"
)

// Equipment is the rack, and what the playbooks keep beside it.
type Equipment struct {
	rack *simnet.Driver
	// groups has their IDs only, since the rack filters nothing.
	groups sync.Map

	mu    sync.Mutex
	vlans map[int]string
	// leases are by MAC. As on a real server, one outlasts its host's attachment.
	leases map[string]jobnet.Lease
}

// Install adds every template of the manager, under the default prefix.
func Install(t testing.TB, server *awxtest.Server, rackURL string) *Equipment {
	rack, err := simnet.New(simnet.Settings{URL: rackURL}, zap.NewNop())
	require.NoError(t, err)
	e := &Equipment{rack: rack, vlans: map[int]string{}, leases: map[string]jobnet.Lease{}}
	wait, err := rack.Start(t.Context(), e.taken)
	require.NoError(t, err)
	t.Cleanup(wait)

	type in = jobnet.Inputs
	plays := map[string]func(context.Context, in) error{
		jobs.CreateNetwork: func(ctx context.Context, i in) error {
			return rack.EnsureNetwork(ctx, fabric.Network{ID: i.Network.ID, CIDR: i.Network.CIDR})
		},
		jobs.DeleteNetwork: func(ctx context.Context, i in) error { return rack.RemoveNetwork(ctx, i.Network.ID) },
		jobs.CreateSubnet:  e.createSubnet,
		jobs.DeleteSubnet:  e.deleteSubnet,
		jobs.CreateNAT: func(ctx context.Context, i in) error {
			return rack.EnsureTranslation(ctx, fabric.Translation{ID: i.NAT.ID, Network: fabric.Network{ID: i.NAT.Network.ID, CIDR: i.NAT.Network.CIDR}, External: i.NAT.External, Target: i.NAT.Target})
		},
		jobs.DeleteNAT:        func(ctx context.Context, i in) error { return rack.RemoveTranslation(ctx, i.NAT.ID) },
		jobs.CreateGroup:      func(_ context.Context, i in) error { e.groups.Store(i.Group.ID, true); return nil },
		jobs.DeleteGroup:      func(_ context.Context, i in) error { e.groups.Delete(i.Group.ID); return nil },
		jobs.CreateAttachment: e.wire,
		jobs.DeleteAttachment: e.wire,
	}
	// In order, so that a template has the same id on every server.
	for _, action := range slices.Sorted(maps.Keys(plays)) {
		server.Add(awxtest.Usable("metalbus-"+action, change(plays[action])))
	}
	server.Add(awxtest.Usable("metalbus-"+jobs.QueryVLANs, e.query("vlans", func() any { return slices.AppendSeq([]int{}, maps.Keys(e.vlans)) })))
	server.Add(awxtest.Usable("metalbus-"+jobs.QueryLeases, e.query("leases", func() any { return slices.AppendSeq([]jobnet.Lease{}, maps.Values(e.leases)) })))
	return e
}

// Audit lists what the playbooks have built.
func (e *Equipment) Audit(ctx context.Context) ([]fabric.Stamped, error) {
	found, err := e.rack.Audit(ctx)
	for id := range e.groups.Range {
		found = append(found, fabric.Stamped{Kind: "group", ID: id.(string), Where: "the playbooks' list of groups"})
	}
	return found, err
}

func change(do func(context.Context, jobnet.Inputs) error) awxtest.Play {
	return func(ctx context.Context, v awxtest.Variables) awxtest.Outcome {
		var inputs jobnet.Inputs
		err := json.Unmarshal(v.Inputs, &inputs)
		if err == nil {
			// A task that has begun is not left in flight by a cancellation.
			err = do(context.WithoutCancel(ctx), inputs)
		}
		if err != nil {
			return awxtest.Outcome{FailedTask: "Change the rack", Message: err.Error()}
		}
		return awxtest.Confirm(ctx, v)
	}
}

func (e *Equipment) query(artifact string, read func() any) awxtest.Play {
	return func(context.Context, awxtest.Variables) awxtest.Outcome {
		e.mu.Lock()
		defer e.mu.Unlock()
		return awxtest.Outcome{Artifacts: map[string]any{artifact: read()}}
	}
}

func (e *Equipment) taken(_ context.Context, l fabric.Lease) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.leases[l.MAC] = jobnet.Lease{MAC: l.MAC, Address: l.Address, Mark: l.Handover.Epoch}
	return nil
}

func subnetOf(s jobnet.Subnet) fabric.Subnet {
	return fabric.Subnet{ID: s.ID, Network: fabric.Network{ID: s.Network.ID, CIDR: s.Network.CIDR}, CIDR: s.CIDR, Gateway: s.Gateway, DHCP: s.DHCP, DNS: s.DNS}
}

func (e *Equipment) createSubnet(ctx context.Context, i jobnet.Inputs) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if holder, used := e.vlans[i.Subnet.VLAN]; used && holder != i.Subnet.ID {
		return fmt.Errorf("VLAN %d is in use", i.Subnet.VLAN)
	}
	if i.Subnet.VLAN != 0 {
		e.vlans[i.Subnet.VLAN] = i.Subnet.ID
	}
	return e.rack.EnsureSubnet(ctx, subnetOf(*i.Subnet))
}

func (e *Equipment) deleteSubnet(ctx context.Context, i jobnet.Inputs) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.vlans, func(_ int, holder string) bool { return holder == i.Subnet.ID })
	return e.rack.RemoveSubnet(ctx, subnetOf(*i.Subnet))
}

func (e *Equipment) wire(ctx context.Context, i jobnet.Inputs) error {
	w := fabric.Wiring{Handover: api.Handover{Host: i.Host.Name, Epoch: i.Host.Epoch}, HostID: i.Host.ID}
	for _, p := range i.Host.Ports {
		port := fabric.Link{Interface: api.Interface{Name: p.Name, MAC: p.MAC}, OnProvisioning: p.Place == jobnet.OnProvisioning}
		if p.Place == jobnet.OnSubnet {
			port.Attachments = []fabric.Attachment{{Subnet: subnetOf(p.Attachment.Subnet), Address: p.Attachment.Address}}
		}
		w.Links = append(w.Links, port)
	}
	return e.rack.Wire(ctx, w)
}
