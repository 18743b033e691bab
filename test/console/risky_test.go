//go:build real

package console

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// loseAnswer sends the open dialog's form, loses the answer, and tries again.
func (r *rack) loseAnswer(b *tab) {
	r.t.Helper()
	r.proxy.deaf.Store(true)
	b.click("dialog "+submit, "")
	b.sees("dialog", "Unknown")
	r.proxy.deaf.Store(false)
	b.confirm()
}

func TestReplacingAHostSaysThatTheDisksAreLostAndHappensOnce(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 3})
	before := r.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.UserData = "#cloud-config\n" }))
	b := r.tenant()
	b.click("main a", "web")
	b.doubleClick("main button", "Replace host", func() { b.sees("dialog", "the data on every disk is lost") })
	assert.Zero(t, r.proxy.changes.Load())
	r.loseAnswer(b)
	after := site.Await(r.User, "web", func(i *api.Instance) bool {
		return i.Status.Phase == api.PhaseReady && i.Status.Host.Name != before.Status.Host.Name
	})
	b.sees("[data-key=Host]", after.Status.Host.Name)
	before.Spec.ReplaceTrigger = 1
	assert.Equal(t, before.Spec, after.Spec)
}

func TestANetworkSubnetOrGroupThatIsDeletedInUseSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	r := newRack(t, dev.Options{Hosts: 1})
	r.Apply(
		site.Named("lab", &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.8.0.0/16"}}),
		site.Named("front", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "lab", IPv4CIDR: "10.8.1.0/24"}}),
		site.Named("open", &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: "lab"}}),
	)
	web := r.Up(site.Instance("web", func(spec *api.InstanceSpec) {
		spec.NetworkAttachments = []api.NetworkAttachment{{Subnet: "front", SecurityGroups: []string{"open"}}}
	}))
	b := r.tenant()
	b.click("nav a", "Security groups")
	group := row(site.Get[*api.SecurityGroup](r.User, "open"))
	b.act(group+" button", "Delete")
	b.sees(group+" [data-column=State]", "web")
	b.click("nav a", "Networks")
	const own = " > .row "
	subnet, network := row(site.Get[*api.Subnet](r.User, "front")), row(site.Get[*api.VirtualNetwork](r.User, "lab"))
	b.act(subnet+own+"button", "Delete")
	b.sees(subnet+own, "web")
	b.click(network+own+"button", "Delete")
	r.loseAnswer(b)
	b.sees(network+own, "front")
	assert.Equal(t, api.PhaseReady, r.instance("web").Status.Phase)

	r.Down(web)
	b.lacks(network, "")
	b.click("nav a", "Security groups")
	b.sees("tbody", "default")
	b.lacks(group, "")
}

func TestOperatorResumesAHostThatARestoreLeftDisputed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config, backup := "--config="+filepath.Join(dir, "metalbus.yaml"), filepath.Join(dir, "backup")
	r := newRack(t, dev.Options{Dir: dir, Hosts: 1})
	r.Up(site.Instance("web"))
	site.Run(t, "backup", backup, config)
	r.Up(site.Instance("web", func(spec *api.InstanceSpec) { spec.ReinstallTrigger = 1 }))
	require.NoError(t, r.Close())
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "store")))
	site.Run(t, "restore", backup, config)

	r = newRack(t, dev.Options{Dir: dir})
	r.Unchecked = true // the log has lost what the rack remembers
	b := r.operator()
	b.click(attention+" button", "Resume")
	b.sees("dialog", "can reinstall or wipe the host")
	r.loseAnswer(b)
	b.lacks(attention, "Disputed")
	site.Await(r.User, "web", site.In[*api.Instance](api.PhaseReady))
	assert.EqualValues(t, 1, site.Get[*api.Host](r.Admin, "host-1").Spec.ResumeTrigger)
	assert.Equal(t, 2, r.Show("host-1").Deploys)
}
