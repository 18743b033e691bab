//go:build real

package console

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const alert = "main [role=alert]"

func TestTenantTakesAnInstanceThroughItsLifeWithNoReload(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1, Consoles: true})
	b := r.tenant()
	assert.NotContains(t, eval[string](b, "location.href"), r.Tenant.Token)
	b.until("window.neverReloaded = true")
	b.sees("main", "No instances yet")

	b.click("a", "Create instance")
	b.fill("Name", "web")
	b.sees("option:checked", "small (1 free)")
	b.sees(`[data-key="spec.hostType"] .hint`, "A simulated server")
	b.sees("option:checked", "debian-13")
	b.fill("SSH keys", publicKey+"\n")
	b.fill("User data", "#cloud-config\n")
	b.tick("Give it an external address")
	b.click(submit, "Create")
	b.sees(".title", "Ready")
	web := r.instance("web")
	assert.Equal(t, "debian-13", web.Spec.Image.Name)
	assert.Equal(t, []string{publicKey}, web.Spec.SSHKeys)
	assert.NotEmpty(t, web.Spec.UserDataDigest)
	b.sees("[aria-label=Details]", "ssh "+web.Spec.Image.User+"@"+web.Status.ExternalAddress)
	b.sees(".run li", "Ready")
	for _, step := range []string{"Host assigned", "Provisioned", "Network attached", "Powered on", "Address discovered", "Ready"} {
		assert.Regexp(t, `\d (ms|s)$`, eval[string](b, showing(".run li", step)+"?.textContent ?? ''"), step)
	}

	b.click("nav a", "Networks")
	b.sees(".drawing li li li", web.Status.PrimaryAddress)
	b.sees(".drawing li li li .external", web.Status.ExternalAddress)
	b.click(".drawing a", "web")

	b.act(".heading button", "Rescue")
	b.sees(".run li", "Rescue system up")
	b.sees("[aria-label=Details]", "ssh root@")
	b.click("main a", "Serial console")
	b.sees(".title", "Connected")
	b.sees(".screen", "Booting from the disk")
	b.press("echo mendex" + kb.Backspace + "d" + kb.Enter)
	b.sees(".screen", "echo mended\nmended\n")
	b.click(".up a", "web")
	b.act(".heading button", "End rescue")
	b.sees(`.run[data-key^="End rescue"] li`, "Ready")

	b.act(".heading button", "Delete")
	b.sees(".title", "Deleted")
	b.sees(".run li", "Wiped")
	b.lacks(alert, "")
	b.click("[aria-label=Events] button", "Show more")
	b.sees("[aria-label=Events] td", "Created")
	b.sees("[aria-label=Events] tr:has(td > .faint)", "being")
	b.lacks("[aria-label=Events]", "rogressed")
	b.lacks("[aria-label=Events] tr:has(td > .faint) td:empty", "")
	b.click("nav a", "Instances")
	b.sees("main", "No instances yet")
	assert.True(t, eval[bool](b, "window.neverReloaded === true"))
}

func TestAnInstanceThatCannotStartSaysWhyAndOffersTheNextStep(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 2})
	b := r.tenant()
	create := func(name string) {
		b.visit("#/create", "Create instance")
		b.fill("Name", name)
		b.fill("Host type", "small")
		b.fill("Image", "debian-13")
	}

	create("broken")
	b.fill("Image", "")
	b.fill("Image URL", "http://127.0.0.1:9/broken.qcow2")
	b.sees(".hint", "http://127.0.0.1:9/SHA256SUMS")
	b.click(submit, "Create")
	b.sees(".title", "Failed")
	b.sees(alert, "another image")
	b.lacks("main", "reinstallTrigger")
	b.act(alert+" button", "Reinstall", "Image", "debian-13")
	b.sees(".title", "Ready")

	r.Admin.Apply(site.Named("demo", &api.Tenant{Spec: api.TenantSpec{Quota: map[string]int{"ExternalIP": 0}}}))
	create("public")
	b.tick("Give it an external address")
	b.sees(".hint", "quota of external addresses (0) is used up")
	b.click(submit, "Create")
	b.sees(alert, "its quota is 0")
	b.sees(alert+" a", "Release an address")
	b.sees(".run li", "Held up")
	b.act(alert+" button", "Do without one")
	b.sees(".title", "Ready")

	create("third")
	b.sees(".hint", "None is free now")
	b.click(submit, "Create")
	b.sees(alert, "no host of type small is free for it: 2 claimed")
	b.sees(alert, "It starts by itself")
	b.act(alert+" button", "Delete")
	b.sees(".title", "Deleted")
	b.lacks(alert, "")

	// The form offers only real types, so this one comes from a manifest.
	r.Down(r.instance("public"))
	r.Apply(site.Instance("mistyped", func(spec *api.InstanceSpec) {
		spec.HostType, spec.SSHKeys, spec.UserData = "Small", []string{publicKey}, "#cloud-config\n"
	}))
	b.visit("#/instances/demo/mistyped", "mistyped")
	b.sees(alert, "there is no host of type Small (there are: small)")
	b.click(alert+" a", "Create one of another type")
	b.fill("Name", "mended")
	b.fill("Host type", "small")
	b.click(submit, "Create")
	b.sees(".title", "Ready")
	want := r.instance("mistyped").Spec
	want.HostType = "small"
	assert.Equal(t, want, r.instance("mended").Spec)
}

func TestTenantIsToldOfItsHostsFaultsAndOfAFailedWipe(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	web := r.Up(site.Instance("web"))
	b := r.tenant()
	b.click("main a", "web")

	// The page shows times to the second, so the two must lie further apart than that.
	r.health("host-1", "Warning")
	b.sees(alert, "Warning")
	b.until(script("Date.now() > %s + 1000", r.instance("web").Status.Condition(api.ConditionHealthy).LastUpdateTime.UnixMilli()))
	r.health("host-1", "Critical")
	b.sees(alert, "Critical")
	turned := r.instance("web").Status.Condition(api.ConditionHealthy).LastUpdateTime
	b.sees(alert, turned.Local().Format("15:04:05"))
	b.sees(alert+" button", "Replace host")
	r.health("host-1", "OK")
	b.lacks(alert, "")
	b.sees(".title", "Healthy")

	b.click("nav a", "Instances")
	r.fail("host-1", hardware.FailWipe)
	r.Down(web)
	b.sees(alert, "web is deleted, but the wipe failed, so data may be left on host-1")
	b.click(alert+" a", "web")
	b.sees(".title", "Deleted")
	b.sees(alert, "Disks not erased")
	b.sees(".run li", "Deleted, not erased")
}

func TestTenantScalesAPoolAndRollsOutAnImage(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 3})
	b := r.tenant()
	b.click("nav a", "Pools")
	b.click("main a", "Create pool")
	b.fill("Name", "workers")
	b.fill("Host type", "small")
	b.fill("Instances", "2")
	b.fill("Image", "debian-13")
	b.fill("Keep together by", "metalbus.io/rack")
	b.click(submit, "Create")
	b.sees("[data-key=Ready]", "2 of 2")
	b.sees("[data-key=Placement]", "together by metalbus.io/rack")
	b.act(".heading button", "Scale", "Instances", "3")
	b.sees("[data-key=Ready]", "3 of 3")
	assert.Len(t, b.texts("tbody tr"), 3)
	b.act(".heading button", "Edit system", "Image", "fedora-43")
	b.sees("[data-key=Outdated]", "3")
	b.act(".heading button", "Roll out", "At a time", "100%")
	b.sees("[data-key=Rollout]", "Done")
	b.click("tbody a", "workers")
	b.sees("[aria-label=Details]", "fedora-43")
	b.click("[aria-label=Details] a", "workers")
	b.act(".heading button", "Delete")
	b.sees("main", "There is no pool workers")
}

func TestAdminManagesMembersAndReadsQuotaUsageAndAudit(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 2})
	r.Admin.Apply(
		site.Named("demo", &api.Tenant{Spec: api.TenantSpec{HostQuota: map[string]int{"small": 1}}}),
		site.Named("launch", &api.Reservation{Spec: api.ReservationSpec{Tenant: "demo", HostType: "small", Count: 2}}),
	)
	r.Up(site.Instance("web"))
	b := r.tenant()

	b.click("nav a", "Members")
	b.sees("td", "(you)")
	b.act(".heading button", "Add member", "Name", "ann", "Role", "viewer", "Email", "ann@example.com")
	ann := site.Get[*api.Member](r.User, "ann")
	b.sees(row(ann), "ann@example.com")
	b.act(row(ann)+" button", "Edit", "Role", "editor", "Email", "", "Or group", "ops")
	b.sees(row(ann), "group ops")
	spec := site.Get[*api.Member](r.User, "ann").Spec
	assert.Equal(t, api.MemberSpec{Role: api.RoleEditor, Group: "ops", RevokeTrigger: spec.RevokeTrigger}, spec)
	b.act(row(ann)+" button", "Revoke logins")
	assert.Greater(t, site.Get[*api.Member](r.User, "ann").Spec.RevokeTrigger, spec.RevokeTrigger)
	b.act(row(ann)+" button", "Remove")
	b.lacks(row(ann), "")

	b.click("nav a", "Quota")
	b.sees(`[data-key="Hosts of type small"]`, "Used up")
	b.sees("[aria-label=Reservations] tr", "2 of 2")

	b.click("nav a", "Usage")
	b.sees("[aria-label=Totals] tr", "Instance, small")
	b.sees("[aria-label=hours] tr", "web")
	b.choose("Month", eval[string](b, `document.querySelectorAll("main option")[2].value`))
	b.sees("main", "No hours yet")

	b.click("nav a", "Audit")
	b.filter("ann spec.role")
	b.sees("tbody tr", `viewer`)
	b.lacks("tbody tr", "web")

	b.click("nav a", "Members")
	b.until(`((e) => e && (e.querySelector("button").click(), true))(` + showing("[aria-label=Logins] tr", "Token") + `)`)
	b.click("dialog "+submit, "Revoke")
	b.sees("[role=alert]", "has been revoked")
}
