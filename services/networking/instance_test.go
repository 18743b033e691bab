package networking

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

const attachments = api.ConditionNetworkAttachmentsReady

// tiny makes a subnet with one address, 10.0.9.2.
func (w *world) tiny() {
	w.subnet("tiny", "main", "10.0.9.0/30")
	ready[*api.Subnet](w, "tiny")
}

func TestInstanceWithoutAHostMirrorsItsSpecAndHoldsNothing(t *testing.T) {
	w := newWorld(t)
	before := w.claims()
	w.instance("web", on("main"))
	because[*api.Instance](w, "web", attachments, "WaitingForHost")
	i := current[*api.Instance](w, "web")
	assert.Equal(t, []api.AttachmentStatus{{Subnet: "main", Primary: true}}, i.Status.NetworkAttachments)
	assert.Empty(t, i.Status.HeldBy)
	assert.Equal(t, before, w.claims())
}

func TestInstancesAtOnceGetDifferentAddressesAndTheRestWait(t *testing.T) {
	w := newWorld(t)
	for n := range 13 {
		w.hosted(fmt.Sprint("i", n), on("small"))
	}
	w.subnet("small", "main", "10.0.1.0/28")
	seen := map[string]bool{}
	for n := range 13 {
		seen[w.reservedAddress(fmt.Sprint("i", n))] = true
	}
	for n := 2; n <= 14; n++ {
		assert.Contains(t, seen, fmt.Sprint("10.0.1.", n))
	}
	w.hosted("late", on("small"))
	because[*api.Instance](w, "late", attachments, "SubnetFull")
	freed := w.reservedAddress("i5")
	w.destroy("i5")
	assert.Equal(t, freed, w.reservedAddress("late"))
}

func TestRequestedAddressIsHonouredAndKeptFromOthers(t *testing.T) {
	w := newWorld(t)
	w.tiny()
	w.instance("picky", api.NetworkAttachment{Subnet: "tiny", Address: "10.0.9.2"})
	w.hosted("any", on("tiny"))
	because[*api.Instance](w, "any", attachments, "SubnetFull")
	w.assign("picky", "picky")
	assert.Equal(t, "10.0.9.2", w.reservedAddress("picky"))

	w.hosted("second", api.NetworkAttachment{Subnet: "tiny", Address: "10.0.9.2"})
	assert.Contains(t, because[*api.Instance](w, "second", attachments, "AddressInUse"), `Instance "picky"`)
	w.destroy("picky")
	assert.Equal(t, "10.0.9.2", w.reservedAddress("second"))
}

func TestAddressThatIsNoLongerAskedForIsGivenOut(t *testing.T) {
	w := newWorld(t)
	w.tiny()
	create(w, "vip", &api.ExternalIPAttachment{Spec: api.ExternalIPAttachmentSpec{ExternalIP: "none", Endpoint: &api.Endpoint{Subnet: "tiny", Address: "10.0.9.2"}}})
	w.hosted("any", on("tiny"))
	because[*api.Instance](w, "any", attachments, "SubnetFull")
	remove[*api.ExternalIPAttachment](w, "vip")
	assert.Equal(t, "10.0.9.2", w.reservedAddress("any"))
}

func TestRequestedAddressMustBeAHostAddress(t *testing.T) {
	w := newWorld(t)
	for n, address := range []string{"10.0.0.0", "10.0.0.1", "10.0.0.255", "10.0.1.5"} {
		w.instance(fmt.Sprint("i", n), api.NetworkAttachment{Subnet: "main", Address: address})
		assert.Contains(t, because[*api.Instance](w, fmt.Sprint("i", n), attachments, "InvalidAddress"), "10.0.0.2 to 10.0.0.254")
	}
}

func TestAddressSurvivesReinstallRestartAndChangeOfHost(t *testing.T) {
	w := newWorld(t)
	address := w.running("web", on("main")).Status.PrimaryAddress
	w.move("web", api.WiringProvisioning)
	w.restart()
	w.running("other", on("main"))
	w.move("web", api.WiringAttached)
	assert.Equal(t, address, w.port("web", 0).Untagged().Address.String())

	w.move("web", api.WiringIsolated)
	w.assign("web", "spare")
	i := w.move("web", api.WiringAttached)
	assert.Equal(t, address, w.port("spare", 0).Untagged().Address.String())
	assert.Equal(t, w.port("spare", 0).MAC, i.Status.NetworkAttachments[0].MAC)
}

func TestAddressIsKeptWhileProvisioningHoldsTheInstance(t *testing.T) {
	w := newWorld(t)
	w.running("web", on("main"))
	remove[*api.Instance](w, "web")
	w.move("web", api.WiringProvisioning)
	w.restart()
	assert.Equal(t, "10.0.0.3", w.running("next", on("main")).Status.PrimaryAddress)
	edit(w, "web", func(i *api.Instance) { resource.LetGo(i, service.Provisioning) })
	deleted[*api.Instance](w, "web")
}

func TestFailedInstanceWithNoHostGivesItsAddressBack(t *testing.T) {
	w := newWorld(t)
	w.tiny()
	w.hosted("bad", on("tiny"))
	w.reservedAddress("bad")
	w.hosted("good", on("tiny"))
	edit(w, "bad", func(i *api.Instance) {
		i.Status.Host = nil
		setCondition(i, api.ConditionFailed, true, "DeployFailed", "")
	})
	assert.Equal(t, "10.0.9.2", w.reservedAddress("good"))
	assert.Empty(t, current[*api.Instance](w, "bad").Status.NetworkAttachments[0].ReservedAddress)
}

func TestSubnetsNeedOneManagerAndGroupsTheSubnetsNetwork(t *testing.T) {
	w := newWorld(t, func(w *world) { w.register("other", fabric.RoleFabric, newFake(t)) })
	create(w, "other", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "other"}})
	w.network("other", "other")
	w.subnet("other", "other", "10.0.0.0/24")
	w.group("ssh", 22)
	w.hosted("mixed", on("main"), on("other"))
	because[*api.Instance](w, "mixed", attachments, "MixedManagers")
	assert.Empty(t, current[*api.Instance](w, "mixed").Status.NetworkAttachments[0].ReservedAddress)
	w.instance("astray", on("other", "ssh"))
	because[*api.Instance](w, "astray", attachments, "WrongNetwork")
}

func TestGroupIsReadyOnlyOnceItsRulesAreInForce(t *testing.T) {
	w := newWorld(t)
	w.group("web", 80)
	w.running("a", on("main", "web"))
	w.running("b", on("main", "web"))
	ready[*api.SecurityGroup](w, "web")

	entered, release := w.fabric.block("Wire")
	respecify(w, "web", func(g *api.SecurityGroup) { g.Spec.Ingress, g.Spec.Egress = tcp(443), tcp(53) })
	w.reach(entered)
	because[*api.SecurityGroup](w, "web", api.ConditionReady, "Applying")
	release()
	ready[*api.SecurityGroup](w, "web")
	anywhere := netip.MustParsePrefix("0.0.0.0/0")
	for _, host := range []string{"a", "b"} {
		assert.Equal(t, []fabric.Rule{{Protocol: "tcp", PortFrom: 443, PortTo: 443, Peer: anywhere}}, w.port(host, 0).Untagged().Ingress)
		assert.Equal(t, []fabric.Rule{{Protocol: "tcp", PortFrom: 53, PortTo: 53, Peer: anywhere}}, w.port(host, 0).Untagged().Egress)
	}
}

func TestHostIsNotAttachedWithoutAllItsGroups(t *testing.T) {
	w := newWorld(t)
	w.hosted("web", on("main", "later"))
	handover := w.ask("web", api.WiringAttached)
	because[*api.Instance](w, "web", attachments, "SecurityGroupNotFound")
	w.running("other", on("main"))
	assert.Len(t, w.fabric.snapshot().attachments("other"), 0)
	w.group("later", 22)
	w.told("web", handover)
	assert.Len(t, w.port("web", 0).Untagged().Ingress, 1)
}

func TestDroppedGroupStopsAtOnceEvenIfItsSuccessorIsMissing(t *testing.T) {
	w := newWorld(t)
	w.group("old", 22)
	w.running("web", on("main", "old"))
	remove[*api.SecurityGroup](w, "old")
	because[*api.SecurityGroup](w, "old", api.ConditionReady, "InUse")

	i := respecify(w, "web", func(i *api.Instance) { i.Spec.NetworkAttachments[0].SecurityGroups = []string{"new"} })
	w.until(func() bool { return len(w.fabric.hosts["web"].Links[0].Untagged().Ingress) == 0 })
	because[*api.Instance](w, "web", attachments, "SecurityGroupNotFound")
	assert.Less(t, current[*api.Instance](w, "web").Status.Wiring.Generation, i.Metadata.Generation)
	assert.Equal(t, []fabric.Rule{toNowhere}, w.port("web", 0).Untagged().Egress, "the missing group may be what limits egress")

	w.group("new", 80, 443)
	await(w, "web", func(now *api.Instance) bool { return now.Status.Wiring.Generation == i.Metadata.Generation })
	assert.Len(t, w.port("web", 0).Untagged().Ingress, 2)
	assert.Empty(t, w.port("web", 0).Untagged().Egress)
	deleted[*api.SecurityGroup](w, "old")
}

func TestOneGroupReplacesAnotherInOneStep(t *testing.T) {
	var claiming sync.RWMutex
	w := newWorld(t, func(w *world) {
		w.options.Around = func(subject string, write func() error) error {
			if strings.Contains(subject, ".claim.") {
				claiming.RLock()
				defer claiming.RUnlock()
			}
			return write()
		}
	})
	w.group("old", 22)
	w.group("new", 22, 80)
	w.running("web", on("main", "old"))
	ready[*api.SecurityGroup](w, "new")

	claiming.Lock()
	defer claiming.Unlock()
	respecify(w, "web", func(i *api.Instance) { i.Spec.NetworkAttachments[0].SecurityGroups = []string{"new"} })
	w.until(func() bool { return len(w.fabric.hosts["web"].Links[0].Untagged().Ingress) != 1 })
	assert.Len(t, w.port("web", 0).Untagged().Ingress, 2)
	assert.Empty(t, w.port("web", 0).Untagged().Egress)
}

func TestNothingIsLetInWhileAHostIsImaged(t *testing.T) {
	w := newWorld(t)
	w.group("ssh", 22)
	w.hosted("web", on("main"), on("main", "ssh"))
	w.move("web", api.WiringImaging)
	assert.Empty(t, w.port("web", 1).Untagged().Ingress)
	w.move("web", api.WiringAttached)
	assert.Len(t, w.port("web", 1).Untagged().Ingress, 1)
}

func TestChangedDNSServersReachThePorts(t *testing.T) {
	w := newWorld(t)
	w.running("web", on("main"))
	n := respecify(w, "main", func(n *api.Subnet) { n.Spec.DNSServers = []string{"10.0.0.53"} })
	w.until(func() bool {
		return len(w.fabric.subnets[uid(n)].DNS) == 1 && len(w.fabric.hosts["web"].Links[0].Untagged().Subnet.DNS) == 1
	})
}

func TestManagerThatIsolatesNothingSaysSoAndOldLeasesAreMarked(t *testing.T) {
	flat := site{fake: newFake(t), leases: []fabric.Lease{{MAC: "52-54-00-00-01-00", Mark: "old"}, {MAC: "52:54:00:00:09:00", Mark: "other"}}}
	flat.traits = fabric.Traits{Enforcement: fabric.Nowhere, SiteAddresses: true}
	w := newWorld(t, func(w *world) { w.managers[0].Driver = flat })
	w.group("ssh", 22)
	because[*api.NetworkClass](w, "standard", api.ConditionIsolated, "SharedNetwork")
	because[*api.VirtualNetwork](w, "main", api.ConditionIsolated, "SharedNetwork")
	because[*api.SecurityGroup](w, "ssh", api.ConditionEnforced, "NotEnforced")

	a := w.running("web", on("main")).Status.NetworkAttachments[0]
	assert.Equal(t, api.AttachmentStatus{Subnet: "main", Interface: "eth0", MAC: "52:54:00:00:01:00", Primary: true, Enforcement: "None"}, a)
	assert.Equal(t, map[string][]string{a.MAC: {"old"}}, current[*api.Host](w, "web").Status.Wired.OldLeases)
	w.instance("picky", api.NetworkAttachment{Subnet: "main", Address: "10.0.0.7"})
	because[*api.Instance](w, "picky", attachments, "NotSupported")
}

func TestAddressAndGroupsAreOneWriteAndTheHandOverTwo(t *testing.T) {
	w := newWorld(t)
	w.group("ssh", 22)
	w.group("web", 80)
	ready[*api.SecurityGroup](w, "ssh")
	ready[*api.SecurityGroup](w, "web")
	const claimed = "metalbus.internal.claim.>"
	before, host := w.messages(claimed), resource.KeyFor[*api.Host](api.Fleet, "web")
	w.hosted("web", on("main", "ssh", "web"))
	w.reservedAddress("web")
	because[*api.Host](w, "web", api.ConditionWired, "Provisioning")
	assert.EqualValues(t, 1, w.messages(claimed)-before)

	free := len(w.happened(host))
	w.move("web", api.WiringAttached)
	assert.EqualValues(t, 2, w.messages(claimed)-before, "the host's claim on the instance")
	assert.Len(t, w.happened(host), free+2, "the request and its echo")
}

func TestGroupThatCameWithTheAddressIsKeptAndDroppedAcrossRestarts(t *testing.T) {
	w := newWorld(t)
	w.group("ssh", 22)
	w.group("web", 80)
	ready[*api.SecurityGroup](w, "ssh")
	ready[*api.SecurityGroup](w, "web")
	address := w.running("web", on("main", "ssh", "web")).Status.PrimaryAddress
	remove[*api.SecurityGroup](w, "ssh")
	remove[*api.SecurityGroup](w, "web")
	w.restart()
	because[*api.SecurityGroup](w, "ssh", api.ConditionReady, "InUse")

	respecify(w, "web", func(i *api.Instance) { i.Spec.NetworkAttachments[0].SecurityGroups = []string{"web"} })
	deleted[*api.SecurityGroup](w, "ssh")
	w.forget()
	w.start()
	w.until(func() bool { return w.fabric.hosts["web"].Links != nil })
	assert.Equal(t, address, w.port("web", 0).Untagged().Address.String())
	assert.Len(t, w.port("web", 0).Untagged().Ingress, 1)
	w.destroy("web")
	deleted[*api.SecurityGroup](w, "web")
}

func TestUseOfAGroupInARecordOfItsOwnIsHonouredAndReleased(t *testing.T) {
	w := newWorld(t)
	w.group("ssh", 22)
	g := claims.PartyOf(ready[*api.SecurityGroup](w, "ssh"))
	before := w.claims()
	w.stop()
	w.hosted("web", on("main", "ssh"))
	i, n := claims.PartyOf(current[*api.Instance](w, "web")), claims.PartyOf(current[*api.Subnet](w, "main"))
	for _, c := range []claims.Claim{{Of: n, Item: "10.0.0.77", Holder: i}, claims.Use(i, g)} {
		store(w, eventlog.NewRecords[claims.Claim](w.Log, "claim"), c.Of.UID+"."+c.Item, &c)
	}
	w.start()
	assert.Equal(t, "10.0.0.77", w.boot("web").Status.PrimaryAddress)
	w.destroy("web")
	assert.Equal(t, before, w.claims())
}

func TestNoHostIsWiredOnAnAddressThatIsBeingGivenBack(t *testing.T) {
	var armed atomic.Bool
	entered, release := make(chan struct{}), make(chan struct{})
	w := newWorld(t, func(w *world) {
		w.options.Around = func(subject string, write func() error) error {
			if strings.HasSuffix(subject, ".10.0.9.2") && armed.CompareAndSwap(true, false) {
				close(entered)
				<-release
			}
			return write()
		}
	})
	w.tiny()
	w.hosted("web", on("tiny"))
	w.reservedAddress("web")
	armed.Store(true)
	edit(w, "web", func(i *api.Instance) {
		i.Status.Host = nil
		setCondition(i, api.ConditionFailed, true, "DeployFailed", "")
	})
	w.reach(entered)
	w.assign("web", "second")
	because[*api.Host](w, "second", api.ConditionWired, "Provisioning")
	handover := w.ask("web", api.WiringAttached)
	w.running("other", on("main"))
	assert.Equal(t, free, places(w.fabric, "second"))
	close(release)
	assert.Equal(t, "10.0.9.2", w.told("web", handover).Status.NetworkAttachments[0].ReservedAddress)
}

func TestInstanceThatIsHeldFromItsFirstEventIsLetGoWithoutEverHavingAHost(t *testing.T) {
	w := newWorld(t)
	i := &api.Instance{Spec: api.InstanceSpec{NetworkAttachments: []api.NetworkAttachment{on("nowhere")}}}
	resource.Hold(i, service.Networking)
	create(w, "web", i)
	remove[*api.Instance](w, "web")
	deleted[*api.Instance](w, "web")
}
