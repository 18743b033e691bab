package workload

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/daemon"
)

// render returns the Deployments by service, and every object's kind and name.
func render(t *testing.T, text string) (specs map[string]*deploymentSpec, names []string) {
	t.Helper()
	settings, err := Read(strings.NewReader(text))
	require.NoError(t, err)
	objects, err := Installation{Name: "m", Settings: settings}.Objects()
	require.NoError(t, err)
	specs = map[string]*deploymentSpec{}
	for _, o := range objects {
		names = append(names, o.Kind+"/"+o.Metadata.Name)
		if o.Spec != nil {
			specs[strings.TrimPrefix(o.Metadata.Name, "m-")] = o.Spec
		}
	}
	return specs, names
}

func TestOnlyTheGatewayHasPrivileges(t *testing.T) {
	specs, _ := render(t, "gateway: {enabled: true}\ndefaults: {replicas: 3, nodeSelector: {rack: a}}")
	require.Len(t, specs, len(daemon.Services()))
	for name, spec := range specs {
		p, isGateway := spec.Template.Spec, name == "networking"
		guard := p.Containers[0].SecurityContext
		assert.Equal(t, []bool{isGateway, isGateway, isGateway}, []bool{p.HostNetwork, !p.SecurityContext.RunAsNonRoot, guard.Capabilities.Add != nil}, name)
		assert.False(t, guard.Privileged, name)
	}
	gateway := specs["networking"]
	assert.Equal(t, 1, gateway.Replicas)
	assert.Equal(t, strategy{Type: "Recreate"}, gateway.Strategy)
	assert.Equal(t, map[string]string{"rack": "a", gatewayLabel: "true"}, gateway.Template.Spec.NodeSelector)
	assert.Equal(t, map[string]string{"rack": "a"}, specs["pools"].Template.Spec.NodeSelector)
}

func TestAServiceGetsOnlyTheSecretsAndRightsThatItUses(t *testing.T) {
	specs, names := render(t, "secrets: {backend: ironic, network: switches, http: site}")
	holders := map[string][]string{}
	for name, spec := range specs {
		for _, v := range spec.Template.Spec.Volumes {
			holders[v.Name] = append(holders[v.Name], name)
		}
		assert.Equal(t, spec.Template.Spec.AutomountToken, strings.Contains(strings.Join(names, " "), "Role/m-"+name), name)
		if spec.Template.Spec.AutomountToken {
			holders["token"] = append(holders["token"], name)
		}
	}
	assert.ElementsMatch(t, []string{"inventory", "provisioning", "health-watcher"}, holders["backend"])
	assert.ElementsMatch(t, []string{"api", "networking", "ip-discovery"}, holders["network"])
	assert.ElementsMatch(t, append(holders["network"], "janitor"), holders["token"])
	assert.Equal(t, []string{"api"}, holders["http"])
}

func TestAServicesOwnSettingReplacesTheDefault(t *testing.T) {
	specs, names := render(t, "\ufeffdefaults: {priorityClassName: high, tolerations: [{operator: Exists}]}\r\nservices:\r\n"+
		"  api: {replicas: 0, priorityClassName: '', tolerations: [], resources: {limits: {cpu: 0.01}}}\r\n  pools: {enabled: false}\r\n")
	api, janitor := specs["api"], specs["janitor"]
	assert.Equal(t, []int{0, 2}, []int{api.Replicas, janitor.Replicas})
	assert.Equal(t, []string{"", "high"}, []string{api.Template.Spec.PriorityClassName, janitor.Template.Spec.PriorityClassName})
	assert.Empty(t, api.Template.Spec.Tolerations)
	assert.Len(t, janitor.Template.Spec.Tolerations, 1)
	request := api.Template.Spec.Containers[0].Resources.Requests["cpu"]
	assert.Equal(t, "10m", request.String(), "a default request stays within the limit")
	assert.NotContains(t, strings.Join(names, " "), "m-pools")
}

func TestStoppedLeavesNoPodWhateverAServiceAsksFor(t *testing.T) {
	specs, _ := render(t, "{stopped: true, gateway: {enabled: true}, services: {api: {replicas: 3}}}")
	require.Len(t, specs, len(daemon.Services()))
	for name, spec := range specs {
		assert.Zero(t, spec.Replicas, name)
	}
}

func TestBadSettingsAreRefusedByField(t *testing.T) {
	for text, want := range map[string]string{
		"services: {apl: {}}":                                               `no service "apl"`,
		"services: {api: {replica: 1}}":                                     `"services.api.replica"`,
		"services: {api: {replicas: -1}}":                                   "services.api.replicas",
		"defaults: {resources: {requests: {cpu: lots}}}":                    "defaults.resources.requests.cpu",
		"defaults: {hostPaths: [var/lib]}":                                  "defaults.hostPaths",
		"{gateway: {enabled: true}, services: {networking: {replicas: 2}}}": "no standby",
		"port: 80":           "port:",
		"secrets: {key: ''}": "secrets.key",
	} {
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want, text)
	}
	assert.NoError(t, errors.Join(CheckName("metalbus"), CheckName("a-1")))
	assert.Error(t, CheckName("Metal.bus"))
}
