// Package jobs tests whole installations whose networks and templates are Ansible jobs.
package jobs

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/jobnet/simplays"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

const attach, detach = "metalbus-create-network-attachment", "metalbus-delete-network-attachment"

var launchers = []string{service.Networking, service.Provisioning}

// start leaves the services that launch jobs to the test.
func start(t *testing.T) (*site.Site, *awxtest.Server, *simplays.Equipment) {
	t.Parallel()
	awx := awxtest.Start(t, "/api/v2/")
	s := site.Start(t, dev.Options{Hosts: 1, Without: launchers, Configure: func(c *config.Config) {
		site.UseJobs(c, awx)
		c.NATS.LeaseTTL = api.Duration(3 * time.Second) // what a killed service costs
	}})
	return s, awx, simplays.Install(t, awx, s.Rack.URL)
}

// hold keeps a template's jobs running until release is called or they are canceled.
func hold(awx *awxtest.Server, template string) (release func()) {
	released := make(chan struct{})
	awx.Edit(template, func(t *awxtest.Template) {
		play := t.Play
		t.Play = func(ctx context.Context, v awxtest.Variables) awxtest.Outcome {
			select {
			case <-released:
				return play(ctx, v)
			case <-ctx.Done():
				return awxtest.Outcome{}
			}
		}
	})
	return func() { close(released) }
}

func spoil(awx *awxtest.Server, template, task string) (mend func()) {
	var play awxtest.Play
	awx.Edit(template, func(t *awxtest.Template) {
		play, t.Play = t.Play, func(context.Context, awxtest.Variables) awxtest.Outcome {
			return awxtest.Outcome{FailedTask: task, Message: "10.9.9.9 is down"}
		}
	})
	return func() { awx.Edit(template, func(t *awxtest.Template) { t.Play = play }) }
}

func withRAID(level string) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) {
		spec.Template, spec.TemplateParameters = "raid", map[string]string{"level": level}
	}
}

func history(o api.Object) (all []string) {
	for _, job := range o.Common().Jobs {
		all = append(all, job.Template+" "+string(job.State))
	}
	return all
}

func shows[T api.Object](job string) func(T) bool {
	return func(o T) bool { return slices.Contains(history(o), job) }
}

func TestWholeLifeWithTheServicesKilledDuringEachJob(t *testing.T) {
	s, awx, equipment := start(t)
	file := filepath.Join(s.Dir, install.ConfigFile)
	serve := func() *site.Process {
		return site.Spawn(t, site.Binary(t), append([]string{"serve", "--config", file}, launchers...)...)
	}
	process := serve()
	awx.Await(t, detach, 1, "successful")
	site.Await(s.User, "default", site.In[*api.Subnet](api.PhaseReady))
	site.Await(s.User, "default", site.In[*api.SecurityGroup](api.PhaseReady))
	before, err := equipment.Audit(t.Context())
	require.NoError(t, err)

	killDuring := func(template string, n int, release func()) {
		awx.Await(t, template, n, "running")
		process.Kill()
		release()
		process = serve()
	}
	raid, attached, detached := hold(awx, "raid"), hold(awx, attach), hold(awx, detach)
	outcome := s.Apply(site.Instance("web", withRAID("10"), func(spec *api.InstanceSpec) { spec.UserData, spec.AutoExternalIP = "password: hunter2", true }))
	killDuring("raid", 1, raid)
	killDuring(attach, 1, attached)
	web := s.Reach(outcome).(*api.Instance)
	assert.Equal(t, []string{"raid Succeeded", attach + " Succeeded"}, history(web))
	assert.Equal(t, web.Status.PrimaryAddress, s.Rack.Translations()[0].Target.String())
	assert.Contains(t, awx.Jobs("raid")[0].Variables, `"parameters":{"level":"10"}`)

	outcome = s.Delete(web)
	killDuring(detach, 2, detached)
	s.Reach(outcome)
	after, err := equipment.Audit(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before, after)
	shown := s.Show("host-1")
	assert.Equal(t, [3]int{1, 1, 1}, [3]int{shown.Deploys, shown.Boots, shown.Wipes})

	launched := map[string]int{}
	for _, job := range awx.Jobs("") {
		launched[job.Template]++
		assert.NotContains(t, job.Variables, "hunter2")
	}
	maps.DeleteFunc(launched, func(template string, _ int) bool { return strings.Contains(template, "query") })
	assert.Equal(t, map[string]int{
		"metalbus-create-virtual-network": 1, "metalbus-create-subnet": 1, "metalbus-create-security-group": 1,
		"raid": 1, "unraid": 1, attach: 1, detach: 2, "metalbus-create-nat": 1, "metalbus-delete-nat": 1,
	}, launched)
}

func TestDeletionCancelsTheAttachAndWaitsForTheDetach(t *testing.T) {
	s, awx, _ := start(t)
	s.Serve(launchers...)
	hold(awx, attach)
	web := site.Instance("web")
	s.Apply(web)
	awx.Await(t, attach, 1, "running")
	mend := spoil(awx, detach, "Isolate the ports")
	outcome := s.Delete(web)
	web = site.Await(s.User, "web", shows[*api.Instance](detach+" Failed"))
	assert.Contains(t, history(web), attach+" Canceled")
	assert.Zero(t, s.Show("host-1").Wipes)
	for _, event := range s.History(web) {
		assert.NotContains(t, string(event.Data), "10.9.9.9")
	}
	mend()
	s.Reach(outcome)
}

func TestSubnetShowsItsFailingTaskAndItsDeletionCancels(t *testing.T) {
	s, awx, _ := start(t)
	s.Serve(launchers...)
	site.Await(s.User, "default", site.In[*api.Subnet](api.PhaseReady))
	const create = "metalbus-create-subnet"
	mend := spoil(awx, create, "Add the VLAN")
	subnet := site.Named("back", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "default", IPv4CIDR: "10.0.200.0/24"}})
	s.Apply(subnet)
	subnet = site.Await(s.User, "back", site.Says[*api.Subnet](api.ConditionReady, "JobFailed"))
	assert.Equal(t, `cannot build the subnet: the job failed at the task "Add the VLAN"; this is retried`, subnet.Status.Condition(api.ConditionReady).Message)
	mend()
	site.Await(s.User, "back", site.In[*api.Subnet](api.PhaseReady))

	hold(awx, create)
	n := len(awx.Jobs(create)) + 1
	hung := site.Named("hung", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "default", IPv4CIDR: "10.0.201.0/24"}})
	s.Apply(hung)
	awx.Await(t, create, n, "running")
	s.Down(hung)
	assert.Equal(t, "canceled", awx.Jobs(create)[n-1].Status)
	assert.Len(t, awx.Jobs("metalbus-delete-subnet"), 1)
}

func TestTemplateIsUndoneBeforeAReinstallAndBeforeTheWipe(t *testing.T) {
	s, awx, _ := start(t)
	s.Serve(launchers...)
	_, err := s.Client.Apply(s.Ctx(), site.Instance("web", func(spec *api.InstanceSpec) { spec.Template = "unraid" }))
	require.ErrorContains(t, err, "noop, raid")

	imageless := func(spec *api.InstanceSpec) { spec.Image = nil }
	web := s.Up(site.Instance("web", withRAID("1"), imageless))
	hold(awx, "raid")
	s.Apply(site.Instance("web", withRAID("5"), imageless, func(spec *api.InstanceSpec) { spec.ReinstallTrigger = 1 }))
	assert.Contains(t, awx.Await(t, "raid", 2, "running").Variables, `"level":"5"`)
	require.Len(t, awx.Jobs("unraid"), 1)
	assert.Contains(t, awx.Jobs("unraid")[0].Variables, `"level":"1"`)

	mend := spoil(awx, "unraid", "Break the array")
	outcome := s.Delete(web)
	web = site.Await(s.User, "web", site.Says[*api.Instance](api.ConditionReady, "JobFailed"))
	assert.Contains(t, web.Status.Condition(api.ConditionReady).Message, `"Break the array"`)
	assert.Equal(t, "canceled", awx.Jobs("raid")[1].Status)
	assert.Zero(t, s.Show("host-1").Wipes)
	mend()
	s.Reach(outcome)
	assert.Equal(t, [2]int{0, 1}, [2]int{s.Show("host-1").Deploys, s.Show("host-1").Wipes})
}
