package ipdiscovery

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/flat"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// finds waits for the one finding to say something, or with "" for there to be none.
func (w *world) finds(text string) {
	w.t.Helper()
	require.EventuallyWithT(w.t, func(t *assert.CollectT) {
		report := records.Reports(w.Log).Get(service.IPDiscovery)
		require.NotNil(t, report)
		if text == "" {
			assert.Empty(t, report.Findings)
			return
		}
		require.Len(t, report.Findings, 1)
		assert.Contains(t, report.Findings[0].Reason+": "+report.Findings[0].Problem, text)
	}, logtest.Patience, 5*time.Millisecond)
}

func TestFlatNetworkThatCannotWorkIsFoundBeforeAnyInstanceIs(t *testing.T) {
	w := newWorld(t, true, time.Hour)
	w.stop()
	logtest.Edit(t, w.Log, api.Fleet, "h", func(h *api.Host) { h.Status.Wiring, h.Status.Wired = nil, nil })
	logtest.Create(t, w.Log, api.Fleet, "default", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "flat", Default: true}})
	file := filepath.Join(t.TempDir(), "leases")
	driver, err := flat.New(flat.Settings{LeaseFile: file}, zap.NewNop())
	require.NoError(t, err)
	w.env.Managers[0].Driver, w.env.Config.Networking.ResyncInterval = driver, api.Duration(10*time.Millisecond)
	w.start()
	w.finds("LeasesUnreadable")

	require.NoError(t, os.WriteFile(file, []byte("0 "+mac0+" 172.22.0.50 * *\n"), 0o600))
	w.finds("LeasesOutsideSubnet: the site gives addresses such as 172.22.0.50, and none in 10.0.0.0/18")

	logtest.Create(t, w.Log, "acme", "site", &api.VirtualNetwork{Status: api.VirtualNetworkStatus{NetworkClass: "default"}})
	logtest.Create(t, w.Log, "acme", "right", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "site", IPv4CIDR: "172.22.0.0/24"}})
	w.finds("")
	logtest.Create(t, w.Log, "acme", "wrong", &api.Subnet{Spec: api.SubnetSpec{VirtualNetwork: "site", IPv4CIDR: "172.22.1.0/24"}})
	w.finds("none in 172.22.1.0/24,")
}
