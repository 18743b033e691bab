package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestANodeRetiredWhileInUseIsWipedAndNotQuarantined(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	web := s.Up(site.Instance("web"))
	s.Ironic(http.MethodPatch, "nodes/host-1", `[{"op": "add", "path": "/retired", "value": true}]`)
	s.Down(web)

	assert.Contains(t, s.Milestones(web), events.Wiped)
	host := hostIn(s, "host-1", api.PhaseUnavailable)
	assert.Nil(t, host.Status.Quarantine)
	assert.Empty(t, s.Rack.Machines()[0].Remains())
	assert.NotContains(t, string(s.Ironic(http.MethodGet, "nodes/host-1", "")), web.Metadata.UID)
}

func TestTheCommandLineNamesTheStepsAndDisksOfAWipe(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1})
	s.Down(s.Up(site.Instance("web")))
	for command, label := range map[string]string{"events instance web": "wiped", "events host host-1": "wiped", "describe host host-1": `Last wipe: +\S+`} {
		output, _ := runCLI(t, s, append(strings.Fields(command), "--context", filepath.Join(s.Dir, install.OperatorFile))...)
		assert.Regexp(t, label+` +steps: deploy.erase_devices; disks: /dev/sda \(SIM-A\), /dev/sdb \(SIM-B\)`, output, command)
	}
}
