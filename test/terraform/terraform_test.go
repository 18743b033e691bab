//go:build real

// Package terraform tests the provider with real OpenTofu.
package terraform

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

const header = `terraform {
  required_providers {
    metalbus = { source = "metalbus.io/metalbus/metalbus" }
  }
}
`

// workspace is a folder with one configuration.
type workspace struct {
	*testing.T
	dir string
}

func open(t *testing.T, as client.Context) workspace {
	w := workspace{t, t.TempDir()}
	login, err := json.Marshal(as)
	require.NoError(t, err)
	w.write("context.json", string(login))
	w.write("tofurc", fmt.Sprintf("provider_installation {\n dev_overrides { \"metalbus.io/metalbus/metalbus\" = %q }\n}\n", filepath.Dir(site.TerraformProvider(t))))
	return w
}

func (w workspace) write(name, text string) {
	require.NoError(w, os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600))
}

// edit changes the configuration, until undo is called.
func (w workspace) edit(old, next string) (undo func()) {
	text, err := os.ReadFile(filepath.Join(w.dir, "main.tf"))
	require.NoError(w, err)
	require.Contains(w, string(text), old)
	w.write("main.tf", strings.Replace(string(text), old, next, 1))
	return func() { w.write("main.tf", string(text)) }
}

func (w workspace) try(line string) (string, error) {
	cmd := site.Command(w, "tofu", strings.Fields(line)...)
	cmd.Dir = w.dir
	cmd.Env = append(cmd.Environ(), "TF_CLI_CONFIG_FILE=tofurc", "METALBUS_CONTEXT=context.json", "TF_INPUT=0", "TF_CLI_ARGS=-no-color")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (w workspace) run(line string) string {
	w.Helper()
	output, err := w.try(line)
	require.NoError(w, err, "tofu %s: %s", line, output)
	return output
}

func (w workspace) refuses(line, because string) {
	w.Helper()
	output, err := w.try(line)
	require.Error(w, err, output)
	assert.Contains(w, strings.Join(strings.Fields(output), " "), because)
}

// plan gives what would be done, by resource.
func (w workspace) plan() map[string]string {
	w.Helper()
	actions := map[string]string{}
	for line := range strings.Lines(w.run("plan -json")) {
		var message struct {
			Type   string
			Change struct {
				Resource struct{ Addr string }
				Action   string
			}
		}
		if json.Unmarshal([]byte(line), &message) == nil && message.Type == "planned_change" {
			actions[strings.TrimPrefix(message.Change.Resource.Addr, "metalbus_")] = message.Change.Action
		}
	}
	return actions
}

func patch(t *testing.T, s *site.Site, o api.Object, name, text string) {
	outcome, err := s.Client.Patch(s.Ctx(), api.KindOf(o), name, json.RawMessage(text))
	require.NoError(t, err)
	s.Reach(outcome)
}

func names(t *testing.T, s *site.Site) (all []string) {
	for _, kind := range api.Kinds() {
		if !kind.Fleet {
			items, _, err := s.Client.List(s.Ctx(), kind, client.ListOptions{})
			require.NoError(t, err)
			for _, item := range items {
				all = append(all, kind.Name+"/"+item.Object.Head().Metadata.Name)
			}
		}
	}
	return all
}

func TestTheTwoTierExampleAppliesDriftsImportsAndIsDestroyed(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 3})
	w, before := open(t, s.Tenant), names(t, s)
	require.NoError(t, os.CopyFS(w.dir, os.DirFS("../../examples/terraform")))
	w.run("apply -auto-approve")
	web, db := site.Get[*api.Instance](s.User, "shop-web"), site.Get[*api.Instance](s.User, "shop-db")
	assert.Equal(t, []api.Phase{api.PhaseReady, api.PhaseReady}, []api.Phase{web.Status.Phase, db.Status.Phase})
	assert.Equal(t, site.Get[*api.ExternalIP](s.User, "shop-web").Status.Address, w.run("output -raw address"))
	assert.Empty(t, w.plan())

	// A change to the database makes the web server's user data unknown, and must not replace it.
	patch(t, s, &api.SecurityGroup{}, "shop-web", `{"spec": {"ingress": [{"protocol": "all"}]}}`)
	patch(t, s, &api.Instance{}, "shop-db", `{"metadata": {"labels": {"tier": "other"}}}`)
	assert.Equal(t, map[string]string{"security_group.web": "update", "instance.db": "update", "instance.web": "update"}, w.plan())
	w.run("apply -auto-approve")
	assert.Len(t, site.Get[*api.SecurityGroup](s.User, "shop-web").Spec.Ingress, 2)
	assert.Equal(t, db.Metadata.Labels, site.Get[*api.Instance](s.User, "shop-db").Metadata.Labels)
	assert.Equal(t, web.Metadata.UID, site.Get[*api.Instance](s.User, "shop-web").Metadata.UID)

	w.run(`state rm metalbus_instance.db metalbus_subnet.tier["db"] metalbus_external_ip.web`)
	w.refuses("apply -auto-approve", "already exists")
	w.run(`import metalbus_subnet.tier["db"] shop-db`)
	w.run("import metalbus_instance.db shop-db")
	w.run("import metalbus_external_ip.web shop-web")
	assert.Empty(t, w.plan())

	w.run("destroy -auto-approve")
	assert.Equal(t, before, names(t, s))
}

func TestAPlanShowsEachLossOfADiskAsAReplacementOrRefusesIt(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 4})
	w := open(t, s.Tenant)
	w.write("main.tf", header+`
resource "metalbus_instance" "a" {
  name = "a"
  spec = {
    host_type = "small"
    image     = { url = "oci://images.example/a:1" }
    user_data = "#cloud-config\n# hunter2"
  }
}
resource "metalbus_instance_pool" "p" {
  name = "p"
  spec = { host_sets = [{ host_type = "small", replicas = 1 }], instance = { template = "noop" } }
}`)
	assert.NotContains(t, w.run("apply -auto-approve"), "hunter2")
	for old, next := range map[string]string{"a:1": "a:2", "hunter2": "hunter3", `host_type = "small"`: `host_type = "large"`, `name = "a"`: `name = "b"`} {
		undo := w.edit(old, next)
		assert.Equal(t, map[string]string{"instance.a": "replace"}, w.plan(), next)
		undo()
	}
	undo := w.edit("oci://", "ftp://")
	w.refuses("plan", "spec.image.url")
	w.edit(`name = "a"`, `name = "b"`)
	w.refuses("plan", "spec.image.url")
	undo()
	undo = w.edit("replicas = 1", "replicas = 0")
	w.refuses("plan", "1 of the pool's 1 members of the type small would be erased")
	undo()

	patch(t, s, &api.Instance{}, "p-1", `{"spec": {"deletionProtection": true}}`)
	w.refuses("plan -destroy", "its member p-1 has deletionProtection")

	// What was installed from outside can be undone only by erasing it.
	patch(t, s, &api.Instance{}, "a", `{"spec": {"userData": "#cloud-config\n# other", "reinstallTrigger": 1}}`)
	assert.Equal(t, map[string]string{"instance.a": "replace"}, w.plan())
	patch(t, s, &api.Instance{}, "a", `{"spec": {"deletionProtection": true}}`)
	w.refuses("plan", "a has deletion_protection")
	w.refuses("plan -destroy", "a has deletion_protection")

	w.edit(`name = "a"`, "name = \"a\"\n  labels = { kept = \"yes\" }\n  lifecycle { ignore_changes = [spec.user_data] }")
	was := site.Get[*api.Instance](s.User, "a")
	w.run("apply -auto-approve")
	now := site.Get[*api.Instance](s.User, "a")
	assert.Equal(t, was.Spec, now.Spec)
	assert.Equal(t, "yes", now.Metadata.Labels["kept"])

	// A saved plan must not take away members that came after it.
	w.edit("replicas = 1", "replicas = 2")
	w.run("plan -out saved")
	patch(t, s, &api.InstancePool{}, "p", `{"spec": {"hostSets": [{"hostType": "small", "replicas": 3}]}}`)
	w.refuses("apply saved", "would be erased")
}

func TestOneApplyMovesAnInstanceToAGroupThatIsNotKnownYetAndDeletesTheOldOne(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	w := open(t, s.Tenant)
	w.write("main.tf", header+`
resource "terraform_data" "later" { input = { at = "2099-01-01T00:00:00Z", group = "default" } }
resource "metalbus_security_group" "g" {
  name = "old"
  spec = { virtual_network = "default" }
}
resource "metalbus_instance" "a" {
  name = "a"
  spec = {
    host_type           = "small"
    template            = "noop"
    expires_at          = terraform_data.later.output.at
    network_attachments = [{ subnet = "default", security_groups = [metalbus_security_group.g.name] }]
  }
}`)
	w.run("apply -auto-approve")
	was := site.Get[*api.Instance](s.User, "a")

	w.edit("2099", "2098")
	w.edit(`"old"`, `"new"`)
	w.edit("g.name]", "g.name, terraform_data.later.output.group]")
	assert.Contains(t, w.run("plan"), "It will expire")
	assert.Contains(t, w.run("apply -auto-approve"), "Metalbus will finish this deletion by itself")
	now := site.Get[*api.Instance](s.User, "a")
	assert.Equal(t, was.Metadata.UID, now.Metadata.UID)
	assert.Equal(t, []string{"new", "default"}, now.Spec.NetworkAttachments[0].SecurityGroups)
	_, err := s.Client.Wait(s.Ctx(), client.Goal{Kind: api.KindOf(&api.SecurityGroup{}), Name: "old", Deleted: true})
	require.NoError(t, err)
}

func TestTheOperatorsKindsAndTheDataSources(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	operator, tenant := open(t, s.Operator), open(t, s.Tenant)
	operator.write("main.tf", header+`
resource "metalbus_host_type" "big" {
  name = "big"
  spec = { cpus = 128, disks = ["2 x 960 GB"], root_device = { min_size_gib = 100, rotational = false } }
}
resource "metalbus_image" "os" {
  name = "os"
  spec = { url = "oci://images.example/os:1", deprecated = false }
}
resource "metalbus_tenant" "acme" { name = "acme" }
resource "metalbus_reservation" "acme" {
  name = "acme"
  spec = { tenant = metalbus_tenant.acme.name, host_type = metalbus_host_type.big.name, count = 1, starts_at = "2099-01-01T00:00:00Z" }
}
resource "metalbus_secret" "login" {
  name = "login"
  spec = { data = { password = "hunter2" } }
}
resource "metalbus_health_policy" "all" {
  name = "all"
  spec = { strategy = "notify", max_unhealthy = 1, timeout = "90s" }
}`)
	operator.run("apply -auto-approve")
	assert.Empty(t, operator.plan())

	tenant.write("main.tf", header+`
data "metalbus_host_types" "all" {}
data "metalbus_images" "all" {}
data "metalbus_capacity" "now" {}
output "seen" {
  value = join(" ", [data.metalbus_host_types.all.items["big"].cpus, data.metalbus_images.all.items["os"].url, data.metalbus_capacity.now.items["small"].free])
}`)
	tenant.run("apply -auto-approve")
	assert.Equal(t, "128 oci://images.example/os:1 2", tenant.run("output -raw seen"))
	operator.run("destroy -auto-approve")
}
