package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestPowerCommandsAndReinstallChangeOnlyTheirOwnFields(t *testing.T) {
	_, demo, operator := newConsoles(t)
	key, _ := newKey(t)
	demo.ok("apply -f -", instanceYAML("a", "restartTrigger: 4", "allowReplace: true"))
	want := fetched[api.Instance](demo, "instance a")
	for _, step := range []struct {
		line   string
		change func(*api.InstanceSpec)
	}{
		{"stop a", func(s *api.InstanceSpec) { s.RunStrategy = api.RunHalted }},
		{"start instance a", func(s *api.InstanceSpec) { s.RunStrategy = api.RunAlways }},
		{"restart a a", func(s *api.InstanceSpec) { s.RestartTrigger = 5 }},
		{"restart a --force", func(s *api.InstanceSpec) { s.RestartTrigger, s.ForceOffTrigger = 6, 1 }},
		{"reinstall a --image oci://registry.example/a --ssh-key -", func(s *api.InstanceSpec) {
			s.ReinstallTrigger, s.Image, s.SSHKeys = 1, &api.Image{URL: "oci://registry.example/a"}, []string{key}
			s.Template = "" // noop writes no image
		}},
		{"reinstall a", func(s *api.InstanceSpec) { s.ReinstallTrigger = 2 }},
	} {
		assert.Equal(t, "instance a updated\n", demo.ok(step.line, key))
		step.change(&want.Spec)
		got := fetched[api.Instance](demo, "instance a")
		assert.Equal(t, want.Spec, got.Spec, step.line)
		assert.Equal(t, want.Metadata.Labels, got.Metadata.Labels, step.line)
	}
	assert.Equal(t, "instance demo/a unchanged\n", operator.ok("start a"))
}

func TestPowerCommandsRefuseWhatWouldNotDoAsTheySay(t *testing.T) {
	_, demo, _ := newConsoles(t)
	demo.ok("apply -f -", instanceYAML("a", "runStrategy: Halted", "deletionProtection: true"))
	assert.Contains(t, demo.fails(exitRejected, "restart a"), "start it")
	assert.Contains(t, demo.fails(exitRejected, "reinstall a"), "deletionProtection")
	assert.Contains(t, demo.fails(exitRejected, "stop b"), "NotFound")
	assert.Contains(t, demo.fails(exitUsage, "reinstall pool a"), "not to instancepools")
	assert.Contains(t, demo.fails(exitUsage, "reinstall a --checksum 5e"), "needs --image")
	assert.EqualValues(t, 1, fetched[api.Instance](demo, "instance a").Metadata.Generation)
}
