package networking

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

const acme = "acme"

// world is the service on a real log. The test plays the other services.
type world struct {
	*logtest.Bus
	t         *testing.T
	fabric    *fake
	managers  []fabric.Manager
	options   eventlog.Options
	resync    time.Duration
	leaseLost atomic.Bool
	logs      *observer.ObservedLogs
	stop      func()
	hosts     int
}

// newWorld has a default class, and the network and subnet "main".
func newWorld(t *testing.T, prepare ...func(*world)) *world {
	t.Parallel()
	// No sweep but the first, so that none hides a missing wake-up.
	w := &world{Bus: logtest.New(t), t: t, fabric: newFake(t), resync: time.Hour}
	w.register("fake", fabric.RoleFabric, w.fabric)
	for _, p := range prepare {
		p(w)
	}
	logtest.Run(t, w.finishDeletions)
	w.start()
	create(w, "standard", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "fake", Default: true}})
	w.network("main", "")
	w.subnet("main", "main", "10.0.0.0/24")
	ready[*api.Subnet](w, "main")
	return w
}

func sweeping(w *world) { w.resync = 20 * time.Millisecond }

func (w *world) register(name string, role fabric.Role, driver fabric.Networks) {
	w.managers = append(w.managers, fabric.Manager{Name: name, Role: role, Capabilities: []string{"ipv4"}, Driver: driver})
}

func (w *world) start() {
	cfg := config.Default()
	cfg.Networking.ResyncInterval = api.Duration(w.resync)
	core, logs := observer.New(zap.InfoLevel)
	env := service.Env{Config: cfg, Logger: zap.New(core), NATS: w.NATS, Log: w.Open(w.t, w.options).As(service.Networking), Managers: w.managers, CheckLease: func() error {
		if w.leaseLost.Load() {
			return errors.New("the lease is lost")
		}
		return nil
	}}
	w.logs, w.stop = logs, logtest.Run(w.t, func(ctx context.Context) error { return Run(ctx, env) })
}

func (w *world) restart() { w.stop(); w.start() }

// finishDeletions ends each as the janitor does.
func (w *world) finishDeletions(ctx context.Context) error {
	due := make(chan resource.Key, 1000)
	for _, kind := range api.Kinds() {
		w.Log.WatchEntries(ctx, kind, func(_, now *eventlog.Entry) {
			if mayEnd(now) {
				due <- now.Key
			}
		})
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case key := <-due:
			_, err := w.Log.Commit(ctx, key, func(prev *eventlog.Entry) (api.Object, events.What, error) {
				if !mayEnd(prev) {
					return nil, "", nil
				}
				o := prev.Copy()
				o.Head().Metadata.Deletion.FinishedAt = resource.Now()
				return o, events.Deleted, nil
			})
			if err != nil {
				return err
			}
		}
	}
}

func mayEnd(e *eventlog.Entry) bool {
	return e.Exists() && resource.Deleting(e.Object) && (len(e.Object.Common().HeldBy) == 0 || resource.Forced(e.Object))
}

func home[T api.Object]() string {
	var none T
	if api.KindOf(none).Fleet {
		return api.Fleet
	}
	return acme
}

func create[T api.Object](w *world, name string, o T) T {
	w.t.Helper()
	return logtest.Create(w.t, w.Log, home[T](), name, o)
}

func edit[T api.Object](w *world, name string, change func(T)) T {
	w.t.Helper()
	return logtest.Edit(w.t, w.Log, home[T](), name, change)
}

func respecify[T api.Object](w *world, name string, change func(T)) T {
	w.t.Helper()
	return edit(w, name, func(o T) { change(o); o.Head().Metadata.Generation++ })
}

func remove[T api.Object](w *world, name string) {
	w.t.Helper()
	logtest.Delete[T](w.t, w.Log, home[T](), name)
}

func await[T api.Object](w *world, name string, holds func(T) bool) T {
	w.t.Helper()
	return logtest.Await(w.t, w.Log, home[T](), name, holds)
}

func current[T api.Object](w *world, name string) T {
	w.t.Helper()
	o, err := eventlog.Fetch[T](w.t.Context(), w.Log, home[T](), name)
	require.NoError(w.t, err)
	return o
}

func ready[T api.Object](w *world, name string) T {
	w.t.Helper()
	return await(w, name, func(o T) bool {
		return o.Common().Phase == api.PhaseReady && o.Common().ObservedGeneration == o.Head().Metadata.Generation
	})
}

func deleted[T api.Object](w *world, name string) {
	w.t.Helper()
	await(w, name, func(o T) bool { return resource.Deleted(o) })
}

// because returns the message of a condition once it has that reason.
func because[T api.Object](w *world, name, condition, reason string) string {
	w.t.Helper()
	o := await(w, name, func(o T) bool { return o.Common().Condition(condition).Reason == reason })
	return o.Common().Condition(condition).Message
}

func (w *world) network(name, class string) {
	create(w, name, &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.0.0.0/16", NetworkClass: class}})
}

func (w *world) subnet(name, network, cidr string) *api.Subnet {
	return create(w, name, &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: network, IPv4CIDR: cidr}})
}

func (w *world) group(name string, ports ...int) {
	create(w, name, &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "main", Ingress: tcp(ports...)}})
}

func tcp(ports ...int) (rules []api.Rule) {
	for _, port := range ports {
		rules = append(rules, api.Rule{Protocol: "tcp", PortFrom: port, PortTo: port})
	}
	return rules
}

func (w *world) host(name string) *api.Host {
	w.hosts++
	h := &api.Host{Status: api.HostStatus{ExternalID: "id-" + name}}
	for n := range 3 {
		mac := fmt.Sprintf("52:54:00:00:%02x:%02x", w.hosts, n)
		h.Status.Interfaces = append(h.Status.Interfaces, api.Interface{Name: fmt.Sprint("eth", n), MAC: mac, Provisioning: n == 0})
	}
	return create(w, name, h)
}

func on(subnet string, groups ...string) api.NetworkAttachment {
	return api.NetworkAttachment{Subnet: subnet, SecurityGroups: groups}
}

// instance puts the nth of several attachments on eth<n>, unless it says where it is.
func (w *world) instance(name string, attachments ...api.NetworkAttachment) *api.Instance {
	for n, a := range attachments {
		if len(attachments) > 1 && a.Interface == "" && a.Bond == nil && !a.Tagged {
			attachments[n].Interface = fmt.Sprint("eth", n)
		}
	}
	return create(w, name, &api.Instance{Spec: api.InstanceSpec{NetworkAttachments: attachments}})
}

// assign gives the instance a new host.
func (w *world) assign(instance, host string) {
	w.host(host)
	i := edit(w, instance, func(i *api.Instance) {
		resource.Hold(i, service.Provisioning)
		i.Status.Host = &api.HostRef{Name: host}
	})
	edit(w, host, func(h *api.Host) { h.Status.Owner = new(resource.OwnerOf(i)) })
}

// ask starts a hand-over.
func (w *world) ask(instance string, mode api.WiringMode) api.Handover {
	i := current[*api.Instance](w, instance)
	h := edit(w, i.Status.Host.Name, func(h *api.Host) {
		next := &api.Wiring{Epoch: 1, Mode: mode, Owner: resource.OwnerOf(i)}
		if h.Status.Wiring != nil {
			next.Epoch += h.Status.Wiring.Epoch
		}
		h.Status.Wiring = next
	})
	return api.Handover{Host: nameOf(h), Epoch: h.Status.Wiring.Epoch}
}

func (w *world) told(instance string, handover api.Handover) *api.Instance {
	w.t.Helper()
	return await(w, instance, func(i *api.Instance) bool { return i.Status.Wiring != nil && i.Status.Wiring.Handover == handover })
}

func (w *world) move(instance string, mode api.WiringMode) *api.Instance {
	w.t.Helper()
	return w.told(instance, w.ask(instance, mode))
}

// hosted makes an instance on a host of the same name.
func (w *world) hosted(name string, attachments ...api.NetworkAttachment) {
	w.instance(name, attachments...)
	w.assign(name, name)
}

// running also attaches it, and reports its address as ip-discovery would.
func (w *world) running(name string, attachments ...api.NetworkAttachment) *api.Instance {
	w.t.Helper()
	w.hosted(name, attachments...)
	return w.boot(name)
}

func (w *world) boot(name string) *api.Instance {
	w.t.Helper()
	w.move(name, api.WiringAttached)
	return edit(w, name, func(i *api.Instance) {
		primary := &i.Status.NetworkAttachments[primarySlot(i)]
		primary.Address = primary.ReservedAddress
		i.Status.AddressesOf, i.Status.PrimaryAddress = &i.Status.Wiring.Handover, primary.Address
	})
}

// allReserved reports whether the status shows a claim for each attachment.
func allReserved(i *api.Instance) bool {
	shown := i.Status.NetworkAttachments
	return len(shown) > 0 && !slices.ContainsFunc(shown, func(a api.AttachmentStatus) bool { return a.Enforcement == "" })
}

func (w *world) reservedAddress(name string) string {
	w.t.Helper()
	return await(w, name, allReserved).Status.NetworkAttachments[0].ReservedAddress
}

// leave does provisioning's part of a deletion.
func (w *world) leave(name string) {
	w.t.Helper()
	w.move(name, api.WiringProvisioning)
	edit(w, name, func(i *api.Instance) { i.Status.Host = nil; resource.LetGo(i, service.Provisioning) })
}

func (w *world) destroy(name string) {
	w.t.Helper()
	remove[*api.Instance](w, name)
	w.leave(name)
	deleted[*api.Instance](w, name)
}

// until waits for the fabric; holds runs under its lock.
func (w *world) until(holds func() bool) {
	w.t.Helper()
	limit := time.After(logtest.Patience)
	for {
		w.fabric.mu.Lock()
		ok, changed := holds(), w.fabric.changed
		w.fabric.mu.Unlock()
		if ok {
			return
		}
		select {
		case <-changed:
		case <-limit:
			require.FailNow(w.t, "waited in vain", "the fabric is %+v", w.fabric.snapshot())
		}
	}
}

func (w *world) awaitCalls(method string, more int) {
	w.t.Helper()
	var target int
	w.fabric.with(func() { target = w.fabric.counts[method] + more })
	w.until(func() bool { return w.fabric.counts[method] >= target })
}

func (w *world) reach(signal <-chan struct{}) {
	w.t.Helper()
	select {
	case <-signal:
	case <-time.After(logtest.Patience):
		require.FailNow(w.t, "waited in vain")
	}
}

func (w *world) port(host string, n int) fabric.Link { return w.fabric.snapshot().hosts[host].Links[n] }

// places says where each of a host's ports is.
func places(f *fake, host string) (all []string) {
	for _, port := range f.snapshot().hosts[host].Links {
		switch {
		case port.Untagged() != nil:
			all = append(all, port.Untagged().Subnet.CIDR.String())
		case port.OnProvisioning:
			all = append(all, "provisioning")
		default:
			all = append(all, "isolated")
		}
	}
	return all
}

func (w *world) claims() map[string]*claims.Claim {
	require.NoError(w.t, w.Log.Sync(w.t.Context()))
	return eventlog.NewRecords[claims.Claim](w.Log, "claim").List()
}

func (w *world) happened(key resource.Key) (all []events.What) {
	for _, event := range w.History(w.t, key) {
		all = append(all, event.What())
	}
	return all
}

// inParallel runs each function at once, and waits for all.
func inParallel(all ...func()) {
	var running sync.WaitGroup
	for _, f := range all {
		running.Go(f)
	}
	running.Wait()
}
