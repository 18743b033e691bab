//go:build real

package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const attention = `[aria-label="Needs attention"]`

func TestOperatorSeesAFailedWipeOrPowerSwitchWithAdviceAndMendsIt(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.Provisioning.ForceGrace = api.Duration(1e9) }})
	b := r.operator()
	b.sees(".capacity", "1 of 1 free")
	b.sees(".rack h3", "rack-1")
	b.sees(attention, "Nothing needs you")

	r.quarantine()
	r.Apply(site.Instance("web"))
	b.sees(".cell", "host-1: Quarantined")
	b.sees(".capacity", "0 of 1 free")
	b.sees(attention+" li", "NoHostAvailable")
	b.sees(`.findings [data-key="host host-1 WipeFailed"]`, "What to do: mend the cause")
	b.act(attention+" button", "Recover")
	b.sees(".cell", "host-1: Claimed, small, demo/web")
	b.sees(attention, "Nothing needs you")

	web := site.Await(r.User, "web", site.In[*api.Instance](api.PhaseReady))
	r.fail("host-1", hardware.FailPower)
	r.Delete(web)
	b.sees(".cell[data-mark=bad]", "Power fails")
	said := site.Get[*api.Host](r.Admin, "host-1").Status.LastError.Message
	require.NotEmpty(t, said)
	for _, page := range [][2]string{{"#/fleet", "Fleet"}, {"#/hosts/host-1", "host-1"}, {"#/instances/demo/web", "demo/web"}} {
		b.visit(page[0], page[1])
		for _, text := range []string{"cannot power the host off", said, "What to do: check the BMC"} {
			b.sees(attention, text)
		}
		b.sees(attention+" button", "Force deletion")
	}
	b.act(attention+" button", "Force deletion")
	b.sees(".title", "Deleted")
	b.sees(alert, "Disks not erased")
	b.visit("#/hosts/host-1", "host-1")
	b.sees(".title", "Quarantined")
}

func TestHardwareFaultsShowInTheGridStayOnTopAndAreKnownToBeStale(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 2})
	used := r.Up(site.Instance("web")).Status.Host.Name
	free := map[string]string{"host-1": "host-2", "host-2": "host-1"}[used]
	for n := range 6 {
		r.Apply(site.Instance(fmt.Sprint("trainer-", n), func(spec *api.InstanceSpec) { spec.HostType = "gpu" }))
	}
	b := r.operator()
	for _, phase := range []api.Phase{
		api.PhaseEnrolling, api.PhaseInspecting, api.PhaseAvailable, api.PhaseClaimed, api.PhaseWiping, api.PhaseRecovering, api.PhaseQuarantined,
		api.PhaseMaintenance, api.PhaseUnavailable, api.PhaseRetiring, api.PhaseRetired, api.PhaseDeleting,
	} {
		b.sees(".legend li", string(phase))
	}
	b.sees(attention, "6 findings in all")
	r.health(free, "Warning")
	b.sees(attention+" li:first-child", "host "+free)
	b.sees(".cell[data-mark=warning]", free+": Available, Warning")
	b.sees(".capacity", "0 of 2 free")

	r.health(used, "Critical")
	b.sees(".cell[data-mark=critical]", used)
	r.health(used, hardware.HealthLost)
	site.Await(r.Admin, used, site.Says[*api.Host](api.ConditionHealthy, "BMCUnreachable"))
	b.sees(".cell[data-mark=critical]", "Claimed, Critical, BMC lost"+"demo/web")
	for _, entry := range []string{"Claimed 1", "Critical 1", "BMC lost 1", "Warning 1", "Available 1"} {
		b.sees(".legend li", entry)
	}
	b.sees(attention+" li:first-child", "instance demo/web holds it")

	r.Rack.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasPrefix(request.URL.Path, "/v1") {
			http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
		} else {
			next.ServeHTTP(w, request)
		}
	})
	b.sees(alert, "Health is stale")
	b.sees(attention, "the back end")
	b.click(".cell", free)
	b.sees("h1", free)
	b.sees(alert, "Health is stale")
	r.Rack.Intercept(nil)
	b.lacks(alert, "Health is stale")
}

func TestOperatorTakesAHostFromEnrolmentToRetirement(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1, Spares: 1})
	spare := r.Rack.Spares()[0]
	b := r.operator()
	b.click("main a", "Enrol a host")
	b.fill("Name", spare.Name)
	b.fill("Host type", "large")
	b.fill("Its disks", "erase")
	b.fill("BMC address", r.Rack.BMCAddress(spare.Name))
	b.fill("BMC user", hardware.BMCUser)
	b.fill("BMC password", "mistyped")
	for _, port := range r.Spare(spare.Name).Spec.Ports {
		b.click("button", "Add port")
		b.fill("MAC", port.MAC)
		b.fill("Name", port.Name)
		b.fill("Switch", port.Switch)
		b.fill("Switch port", port.SwitchPort)
	}
	assert.NotContains(t, eval[string](b, "document.body.innerHTML"), "mistyped")
	b.click(submit, "Enrol")
	b.sees(attention, "WrongPassword")
	b.act(".heading button", "Edit", "BMC user", hardware.BMCUser, "BMC password", spare.Password)
	b.sees(".title", "Available")
	found := site.Get[*api.Hardware](r.Admin, spare.Name).Status
	b.sees("[aria-label=Hardware]", found.System.Serial)
	b.sees("[aria-label=Hardware]", "2 × ")

	require.NoError(t, r.Rack.SetPart(spare.Name, "disk-2", "missing"))
	b.act(".heading button", "Inspect")
	b.act(attention+" button", "Accept")
	b.lacks(attention, "HardwareChanged")
	b.click("nav a", "Hardware")
	b.filter(found.System.Serial)
	b.sees("tbody", "1 × ")

	b.click("nav a", "Reservations")
	b.act(".heading button", "Reserve hosts", "Name", "launch", "Tenant", "demo", "Host type", "small", "With the labels", "metalbus.io/rack=rack-1")
	b.sees("tbody tr", "1 of 1")
	b.act("tbody button", "Edit", "With the labels", "", "Hosts", "2")
	b.sees("tbody tr", "1 of 2")
	assert.Empty(t, site.Get[*api.Reservation](r.Admin, "launch").Spec.HostSelector)
	b.click("nav a", "Fleet")
	b.sees(".cell.kept", "host-1: Available, Reserved")
	b.click("nav a", "Reservations")
	b.act("tbody button", "Delete")
	b.sees("main", "No reservations yet")

	r.Up(site.Instance("web"))
	b.visit("#/hosts/host-1", "host-1")
	b.act(".heading button", "Maintain", "Reason", "DIMM B2 is replaced")
	site.Await(r.User, "web", site.In[*api.Instance](api.PhaseUnavailable))
	b.sees("[aria-label=Details]", "DIMM B2 is replaced")
	b.act(".heading button", "End maintenance")
	site.Await(r.User, "web", site.In[*api.Instance](api.PhaseReady))

	b.visit("#/hosts/"+spare.Name, spare.Name)
	b.act(".heading button", "Retire")
	b.sees(".title", "Retired")
	b.act(".heading button", "Delete")
	b.sees("main", "There is no host "+spare.Name)
}

func TestKeyboardAloneWorksAndChangesKeepTheFocus(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 60})
	b := r.operator()
	b.sees(attention, "Nothing needs you")
	b.focusOn("main", "Fleet")
	b.press(kb.Tab + kb.Tab + kb.Tab)
	b.focusOn(".cell", "host-1:")
	for _, step := range [][2]string{
		{kb.ArrowRight, "host-2:"}, {kb.ArrowDown, "host-12:"}, {kb.PageDown, "host-41:"}, {kb.ArrowLeft, "host-40:"},
		{kb.ArrowUp, "host-30:"}, {kb.Home, "host-1:"}, {kb.End, "host-60:"},
	} {
		b.press(step[0])
		b.focusOn(".cell", step[1])
	}
	assert.Equal(t, 1, eval[int](b, `document.querySelectorAll('.cell[tabindex="0"]').length`))

	b.until(`window.touched = new Set(), new MutationObserver((all) => all.forEach((m) => touched.add(m.target.hash)))
		.observe(document.querySelector(".racks"), {subtree: true, childList: true, attributes: true}), true`)
	r.Admin.Apply(site.Named("host-60", &api.Host{Spec: api.HostSpec{Cordoned: new(true)}}))
	b.focusOn(".cell", "Cordoned")
	assert.Equal(t, []string{"#/hosts/host-60"}, eval[[]string](b, "[...touched]"), "only the changed cell is touched")
	b.press(kb.Enter)
	b.focusOn("main", "Uncordon")
	b.press(kb.Tab + kb.Tab + kb.Enter)
	b.focusOn("dialog button", "Cancel")
	b.press(kb.Escape)
	b.lacks("dialog", "")
	b.focusOn("main button", "Uncordon")
	assert.Zero(t, r.proxy.changes.Load())
	b.press(kb.Enter)
	b.focusOn("dialog button", "Cancel")
	b.press(kb.Tab + kb.Enter)
	b.focusOn("main button", "Cordon")

	b.visit("#/create?tenant=demo", "Create instance")
	b.sees("option:checked", "small")
	b.sees("option:checked", "debian-13")
	b.press("web" + kb.Enter)
	b.sees(".title", "Ready")
}
